"""Run this checkout's Potato in a peer that has its dependencies, without installing it there."""

import hashlib
import os
from pathlib import Path

import tomli

from peers import cache
from peers._environments import python
from peers._errors import checked_output
from peers._running import environ

_ROOT = Path(__file__).parents[1]


def checkout_environ() -> dict[str, str]:
    """`environ()`, with the checkout's packages importable and their entry points found."""
    projects = sorted(_ROOT.glob("packages/*/pyproject.toml"))
    folders = [_declarations(projects), *(project.parent / "src" for project in projects)]
    return environ() | {"PYTHONPATH": os.pathsep.join(map(str, folders)), "JAX_PLATFORMS": "cpu"}


def run_with_checkout(script: str | Path, *args: object, peer: str = "training") -> str:
    """Like `run`. The peer is `training`, which has torch and JAX, or `lerobot` or `lerobot-0.6`."""
    return checked_output([python(peer), script, *map(str, args)], checkout_environ())


def _declarations(projects: list[Path]) -> Path:
    """A folder with what an installer would have recorded of each package."""
    texts = [project.read_text() for project in projects]
    digest = hashlib.sha256("".join(texts).encode()).hexdigest()[:12]
    folder = cache.directory("POTATO_PEERS", "peers") / f"checkout-{digest}"
    with cache.locked(folder):
        for project in (tomli.loads(text)["project"] for text in texts):
            name, version = project["name"], project["version"]
            info = folder / f"{name.replace('-', '_')}-{version}.dist-info"
            if not (info / "METADATA").exists():
                info.mkdir(parents=True, exist_ok=True)
                lines = []
                for group, entries in project.get("entry-points", {}).items():
                    lines += [f"[{group}]", *(f"{key} = {target}" for key, target in entries.items())]
                (info / "entry_points.txt").write_text("\n".join(lines))
                (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    return folder
