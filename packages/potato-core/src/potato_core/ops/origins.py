"""The stored episodes behind a view."""

from collections.abc import Iterable, Iterator
from functools import cache

from potato_core.model.errors import UNUSABLE
from potato_core.model.reader import Reader
from potato_core.model.schema import Origin


def origins_at(reader: Reader, positions: Iterable[int]) -> Iterator[Origin]:
    """A row of an items file can lead nowhere. It then has its own id, and no URL."""
    ids = cache(reader.episode_ids)
    for position in positions:
        try:
            yield reader.origin(position)
        except UNUSABLE:
            yield Origin("", "", ids()[position])
