"""Turning the names that a user gives into full ones, once, when a view is made."""

from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

import numpy as np

from potato_core.model.errors import DAMAGE
from potato_core.model.naming import fits_any_field, match_field
from potato_core.model.reader import Reader

Kind: TypeAlias = Literal["signal", "camera", "field"]
Names: TypeAlias = str | Iterable[str]
#: A misspelt name must not cost a visit to each of 100,000 episodes.
MOST_SEARCHED = 1000


def as_names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class FieldNames:
    """A reader's field names: its schema's, and those of further episodes when a name is not among them."""

    def __init__(self, reader: Reader) -> None:
        self.schema = reader.schema()
        self._signals = dict.fromkeys(signal.name for signal in self.schema.signals)
        self._cameras = dict.fromkeys(stream.name for stream in self.schema.streams)
        self._extras = dict.fromkeys(self.schema.extras)
        self._further = self._search(reader)

    def full(self, wanted: str, kind: Kind) -> str:
        self.has(wanted, kind)
        known = self._known(kind)
        # `next_obs/top`, an extra, must not make `top` ambiguous.
        per_frame = [name for name in known if name not in self._extras]
        if wanted not in known and fits_any_field(wanted, per_frame):
            return match_field(wanted, per_frame, kind)
        return match_field(wanted, known, kind)

    def has(self, wanted: str, kind: Kind) -> bool:
        """Whether a name fits any field. An ambiguous one does."""
        while not fits_any_field(wanted, self._known(kind)):
            if not next(self._further, False):
                return False
        return True

    def all(self, wanted: Names, kind: Kind) -> list[str]:
        return list(dict.fromkeys(self.full(name, kind) for name in as_names(wanted)))

    def _known(self, kind: Kind) -> dict[str, None]:
        if kind == "field":
            return self._signals | self._cameras | self._extras
        return self._signals if kind == "signal" else self._cameras

    def _search(self, reader: Reader) -> Iterator[bool]:
        """Yields whenever an episode shows a new name."""
        spread = np.linspace(len(reader) - 1, 0, min(len(reader), MOST_SEARCHED)).round().astype(int).tolist()
        for position in spread:
            try:
                episode = reader.episode(position)
            except DAMAGE:
                continue
            before = len(self._signals), len(self._cameras), len(self._extras)
            self._signals |= dict.fromkeys(episode.signals)
            self._cameras |= dict.fromkeys(episode.streams)
            self._extras |= dict.fromkeys(episode.extras)
            if before != (len(self._signals), len(self._cameras), len(self._extras)):
                yield True
