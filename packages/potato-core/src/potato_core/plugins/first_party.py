"""Recognising Potato's own formats when their package is not installed, to say which one to install."""

from collections.abc import Collection, Iterator
from importlib.metadata import EntryPoint

from potato_core.model.runtime.dependencies import install_command
from potato_core.storage import Source

PACKAGES = {
    "lerobot": "potato-lerobot",
    "hdf5": "potato-hdf5",
    "rlds": "potato-rlds",
    "mcap": "potato-mcap",
    "rosbag": "potato-mcap",
    "zarr": "potato-zarr",
}
_MODULES = {"potato_core", *(package.replace("-", "_") for package in PACKAGES.values())}
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MAX_PROBES = 8


def owns(entry_point: EntryPoint) -> bool:
    return entry_point.module.partition(".")[0] in _MODULES


def how_to_install(format: str) -> str:
    return f"Install {PACKAGES[format]}: {install_command(PACKAGES[format])}"


def suggest(source: Source, present: Collection[str]) -> str | None:
    """A hint with the install command, if `source` looks like a format that is not installed."""
    for format, (sign, depth, has_sign) in _SIGNS.items():
        if format not in present and any(map(has_sign, _here_and_below(source, depth))):
            return f"It has {sign}, which suggests the {format} format. {how_to_install(format)}"
    return None


def _here_and_below(source: Source, depth: int) -> Iterator[Source]:
    yield source
    if depth and source.is_dir():
        for entry in (source.list() or ())[:_MAX_PROBES]:
            yield from _here_and_below(entry, depth - 1)


def _has_lerobot_info(source: Source) -> bool:
    root = {"info.json": source.parent.parent, "meta": source.parent}.get(source.name, source)
    return root.is_file("meta/info.json")


def _has_rlds_metadata(source: Source) -> bool:
    folder = source.parent if source.is_file() else source
    return folder.is_file("dataset_info.json") and folder.is_file("features.json")


def _has_hdf5_signature(source: Source) -> bool:
    head = source.head() if source.is_file() else b""
    return any(head.startswith(_HDF5_SIGNATURE, offset) for offset in (0, 512, 1024, 2048))


def _starts_with(source: Source, signature: bytes) -> bool:
    return source.is_file() and source.head().startswith(signature)


def _is_rosbag(source: Source) -> bool:
    if source.is_file("metadata.yaml"):
        return b"rosbag2_bagfile_information" in (source / "metadata.yaml").head()
    return _starts_with(source, b"#ROSBAG V")


def _is_replay_buffer(source: Source) -> bool:
    names = ("meta/episode_ends/.zarray", "meta/episode_ends/zarr.json")
    return source.name.endswith(".zarr.zip") or any(map(source.is_file, names))


# For each format: the telltale sign in words, how many levels down to look, and the test for it.
_SIGNS = {
    "lerobot": ("meta/info.json", 1, _has_lerobot_info),
    "hdf5": ("an HDF5 signature", 1, _has_hdf5_signature),
    "rlds": ("dataset_info.json and features.json", 2, _has_rlds_metadata),
    "zarr": ("a Zarr replay buffer", 1, _is_replay_buffer),
    "rosbag": ("a ROS bag's header or metadata.yaml", 1, _is_rosbag),
    "mcap": ("an MCAP signature", 1, lambda source: _starts_with(source, b"\x89MCAP0\r\n")),
}
