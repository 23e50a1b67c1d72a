"""Noticing that a folder's numbered files skip a number."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from potato_core.plugins import Source, list_names
from potato_hdf5.families import stem, suffix

# A number with more digits is a date or a time.
_NUMBERED = re.compile(r"(.*[^0-9]|)(0*[0-9]{1,7})")


def absent_names(files: Iterable[Source]) -> list[str]:
    """The files that would fill the gaps. Numbers that are mostly skipped are seeds or the like, and no count."""
    series: dict[tuple[str, str], list[tuple[int, int, str]]] = defaultdict(list)
    for file in files:
        if found := _NUMBERED.fullmatch(stem(file)):
            series[found[1], suffix(file)].append((int(found[2]), len(found[2]), file.name[found.end() :]))
    absent: list[str] = []
    for (prefix, _), takes in series.items():
        takes.sort()
        if takes[-1][0] - takes[0][0] < 2 * len(takes):
            for (number, width, ending), (following, _, _) in pairwise(takes):
                absent.extend(f"{prefix}{skipped:0{width}}{ending}" for skipped in range(number + 1, following))
    return absent


def gap_message(folder: Source, absent: Sequence[str]) -> str:
    return (
        f"{folder.url} has no {list_names(absent, 8)}, though it has lower and higher numbers. "
        "Check that no take was lost in copying; if you deleted it, nothing is wrong."
    )
