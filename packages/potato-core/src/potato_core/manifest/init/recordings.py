"""The recordings in a folder: its videos, tables, arrays and sequences of images."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from potato_core.manifest.logs.columns import TABLE_ENDINGS
from potato_core.manifest.takes import IMAGE_ENDINGS
from potato_core.storage import Source

VIDEO_ENDINGS = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi")
ARRAY_ENDINGS = (".npy", ".npz")
#: A number, or a date and a time.
SERIAL = re.compile(r"[0-9]+(?:[-_.T ][0-9]+)*")
_FRAME_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")


def split_ending(path: str) -> tuple[str, str]:
    """A path's stem and extension. Only known extensions count, so a folder of images may have dots in its name."""
    stem, ending = posixpath.splitext(path)
    is_known = ending.lower() in (*VIDEO_ENDINGS, *TABLE_ENDINGS, *ARRAY_ENDINGS, *IMAGE_ENDINGS)
    return (stem, ending) if is_known else (path, "")


def kind_of(path: str) -> str:
    ending = split_ending(path)[1].lower()
    if ending in VIDEO_ENDINGS:
        return "video"
    return "text" if ending == ".txt" else "values" if ending in (*TABLE_ENDINGS, *ARRAY_ENDINGS) else "images"


def find_recordings(root: Source) -> list[str]:
    """The recordings' paths. For images, that is their folder, or a pattern like `cam/left_*.png` if it is shared."""
    paths, images = [], defaultdict(list)
    for path in root.walk():
        ending = split_ending(path)[1].lower()
        if ending in IMAGE_ENDINGS:
            images[posixpath.dirname(path)].append(posixpath.basename(path))
        elif ending:
            paths.append(path)
    for folder, names in images.items():
        sequences = min(_sequences(names, 0), _sequences(names, -1), key=len)
        kept = [posixpath.join(folder, pattern) for pattern, count in sequences.items() if count > 1]
        paths += [folder] if folder and len(kept) == len(sequences) == 1 else kept
    return paths


def _sequences(names: list[str], which: int) -> dict[str, int]:
    """How many names fit each pattern, taking the first (`which` 0) or last (-1) number in a name as the frame's."""
    counts: dict[str, int] = defaultdict(int)
    for name in names:
        numbers = list(_FRAME_NUMBER.finditer(name))
        counts[f"{name[: numbers[which].start()]}*{name[numbers[which].end() :]}" if numbers else name] += 1
    return counts


def words(name: str) -> Iterator[str]:
    """The words of a name in any style, in lower case."""
    return (word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))
