"""What the parts and the commit of one export share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from potato_core.manifest.writing.cameras import Cameras
from potato_core.storage import Destination


class ManifestOutput(NamedTuple):
    parts: Sequence[range]
    cameras: Cameras
    #: The streams that the plan allows to be encoded as video.
    encoded: frozenset[str]
    splits: Mapping[str, Sequence[int]]
    metadata: Mapping[str, Any]


def rows_file(part: int) -> str:
    """The scratch file in which a part leaves its rows of `dataset.json`."""
    return f"listed-{part}.json"


def write_pieces(file: Destination, pieces: Iterable[bytes]) -> None:
    with file.local_file() as path, path.open("wb") as local:
        local.writelines(pieces)
