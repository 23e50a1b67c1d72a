"""Files that a format must not claim: everyday ones, and minimal imitations of Potato's own formats."""

import json
import zipfile
from pathlib import Path

_STEPS = {"sequence": {"feature": {"featuresDict": {"features": {}}}, "length": "-1"}}
# For each: the format that it belongs to, and its bytes or the files inside it.
_FOREIGN: dict[str, tuple[str | None, bytes | dict[str, object]]] = {
    "empty folder": (None, {}),
    "notes.txt": (None, b"Recorded on Tuesday.\n"),
    "noise.bin": (None, bytes(range(255, -1, -1)) * 8),
    "project": (None, {"config.json": {"seed": 1}, "data/readme.json": "text", "meta/labels.json": []}),
    "manifest": ("manifest", {"episode.json": {"fps": 5, "series": [{"name": "x", "values": [1]}]}}),
    "lerobot": ("lerobot", {"meta/info.json": {"codebase_version": "v3.0", "fps": 5, "features": {}}}),
    "run.hdf5": ("hdf5", b"\x89HDF\r\n\x1a\n" + bytes(1024)),
    "rlds": (
        "rlds",
        {
            "dataset_info.json": {"name": "toy", "version": "1.0.0"},
            "features.json": {"featuresDict": {"features": {"steps": _STEPS}}},
        },
    ),
}


def write_foreign_files(directory: Path, format: str) -> list[Path]:
    """Paths that are not in `format`. One does not exist."""
    directory.mkdir()
    with zipfile.ZipFile(directory / "photos.zip", "w") as archive:
        archive.writestr("data/notes.txt", "Recorded on Tuesday.")
    for name, (owner, content) in _FOREIGN.items():
        if owner == format:
            continue
        if isinstance(content, bytes):
            (directory / name).write_bytes(content)
            continue
        (directory / name).mkdir()
        for relative, value in content.items():
            (directory / name / relative).parent.mkdir(exist_ok=True)
            (directory / name / relative).write_text(json.dumps(value))
    return [*sorted(directory.iterdir()), directory / "absent"]
