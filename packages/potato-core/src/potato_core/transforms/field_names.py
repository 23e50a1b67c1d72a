"""Resolving the short field names that a user gives to full names, once, when a view is created."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, TypeAlias

import numpy as np

from potato_core.model.errors import UNREADABLE, FieldNotFoundError, OptionError
from potato_core.model.naming import fits_any_field, match_field, offer_names, short_names
from potato_core.model.reader import Reader
from potato_core.model.runtime.progress import tracked
from potato_core.model.schema import SignalInfo
from potato_core.model.signal import Signal
from potato_core.transforms.components import FieldPart, part_of, split_selector

FieldType: TypeAlias = Literal["signal", "camera", "field"]
Names: TypeAlias = str | Iterable[str]
# A misspelt name must not make Potato open each of 100,000 episodes.
_MAX_SEARCHED = 1000


def as_names(names: Names) -> list[str]:
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    # A mapping of names to names was meant for `rename`. A mapping of fields, like `episode.streams`, gives its keys.
    is_renaming = isinstance(names, Mapping) and any(isinstance(value, str) for value in names.values())
    if is_renaming or not all(isinstance(name, str) for name in listed):
        raise OptionError(f"a name or a list of names is needed, and {reprlib.repr(names)} was given.")
    return listed


def _split(wanted: str, kind: FieldType) -> tuple[str, str | None]:
    return split_selector(wanted) if isinstance(wanted, str) and kind != "camera" else (wanted, None)


class FieldNames:
    """Resolves field names against a reader's schema, and searches more episodes for a name that is not in it.

    Only a sample of a large dataset is searched, unless `searches_all` is set and its episodes may differ.
    """

    def __init__(self, reader: Reader, *, searches_all: bool = False) -> None:
        self.schema = reader.schema()
        self._signals: dict[str, SignalInfo | Signal] = {info.name: info for info in self.schema.signals}
        self._cameras = dict.fromkeys(stream.name for stream in self.schema.streams)
        self._extras = dict.fromkeys(self.schema.extras)
        self._by_short_name: dict[str, list[str]] | None = None
        self._further = self._search(reader, searches_all)

    def full(self, wanted: str, kind: FieldType) -> str:
        if self._is_full(wanted, kind):
            return wanted
        if not self.has(wanted, kind) and (mistake := self.mistake(wanted, kind)):
            raise FieldNotFoundError(f"there is no {kind} {wanted!r}. {mistake}{offer_names(wanted, self.known(kind))}")
        fitting = self._fitting(wanted, kind)
        # `next_obs/top`, an extra, must not make `top` ambiguous.
        per_frame = [name for name in fitting if name not in self._extras or name == wanted]
        return match_field(wanted, per_frame or fitting or self.known(kind), kind)

    def has(self, wanted: str, kind: FieldType) -> bool:
        """Whether a name matches at least one field."""
        if not isinstance(wanted, str):
            raise OptionError(f"a {kind} is chosen by name, and {reprlib.repr(wanted)} was given.")
        while not self._is_full(wanted, kind) and not self._fitting(wanted, kind):
            if not next(self._further, False):
                return False
        return True

    def has_part(self, wanted: str, kind: FieldType) -> bool:
        """Whether a name matches a field, or selects components of a signal."""
        name, selector = _split(wanted, kind)
        return (selector is not None and self.has(name, "signal")) or self.has(wanted, kind)

    def part(self, wanted: str, kind: FieldType) -> FieldPart:
        """A field, or some components of a signal, as in `pose[0:3]`. A field's own name may have brackets too."""
        name, selector = _split(wanted, kind)
        is_whole = selector is not None and (self._is_full(wanted, kind) or self._fitting(wanted, kind))
        if selector is None or is_whole or (not self.has(name, "signal") and self.has(wanted, kind)):
            return FieldPart(self.full(wanted, kind))
        return part_of(self.info(name), selector)

    def info(self, wanted: str) -> SignalInfo:
        found = self._signals[self.full(wanted, "signal")]
        return SignalInfo.of(found) if isinstance(found, Signal) else found

    def all(self, wanted: Names, kind: FieldType) -> list[str]:
        return list(dict.fromkeys(self.full(name, kind) for name in as_names(wanted)))

    def mistake(self, wanted: str, kind: FieldType) -> str:
        """A hint with a trailing space if the name matches something other than a field of this kind, else `""`."""
        for what, names in (("a signal", self._signals), ("a camera", self._cameras), ("an extra", self._extras)):
            if fits_any_field(wanted, names):
                return f"That is {what}, and a {kind} is needed here. "
        if (name := split_selector(wanted)[0]) != wanted and fits_any_field(name, self._signals):
            return f"That is part of {name}, and a whole {kind} is needed here. Narrow it first, with keep or drop. "
        if "," in wanted and all(fits_any_field(part.strip(), self.known(kind)) for part in wanted.split(",")):
            return "Give each name separately. "
        for info in self.schema.signals:
            if fits_any_field(wanted, (f"{info.name}.{component}" for component in info.names or ())):
                choice = f"Where components can be chosen, write {info.name}[NAME]. "
                return f"That is one component of {info.name}, and a whole {kind} is needed here. {choice}"
        return ""

    def known(self, kind: FieldType) -> Mapping[str, object]:
        """The names seen so far."""
        if kind == "field":
            return {**self._signals, **self._cameras, **self._extras}
        return self._signals if kind == "signal" else self._cameras

    def _is_full(self, wanted: object, kind: FieldType) -> bool:
        """Whether a field has exactly this name, in constant time."""
        return isinstance(wanted, str) and (
            (kind != "camera" and wanted in self._signals)
            or (kind != "signal" and wanted in self._cameras)
            or (kind == "field" and wanted in self._extras)
        )

    def _fitting(self, wanted: str, kind: FieldType) -> list[str]:
        """The fields that `wanted` is a short name for. This uses an index, since thousands of names may be given."""
        if self._by_short_name is None:
            self._by_short_name = {}
            for name in self.known("field"):
                for short in short_names(name):
                    self._by_short_name.setdefault(short, []).append(name)
        return [name for name in self._by_short_name.get(wanted, ()) if self._is_full(name, kind)]

    def _search(self, reader: Reader, searches_all: bool) -> Iterator[bool]:
        """Search further episodes, yielding whenever one has a field that was not seen before."""
        spread = np.linspace(len(reader) - 1, 0, min(len(reader), _MAX_SEARCHED)).round().astype(int).tolist()
        yield from self._collect(reader, spread)
        if searches_all and len(reader) > len(spread) and not reader.is_uniform():
            rest = np.setdiff1d(np.arange(len(reader)), spread).tolist()
            # Scan to the end before yielding, so that no progress bar is left open.
            yield from list(self._collect(reader, tracked(rest, "Looking for a field")))

    def _collect(self, reader: Reader, positions: Iterable[int]) -> Iterator[bool]:
        for position in positions:
            try:
                episode = reader.episode(position)
            except UNREADABLE:
                continue
            before = len(self._signals), len(self._cameras), len(self._extras)
            self._signals |= {name: one for name, one in episode.signals.items() if name not in self._signals}
            self._cameras |= dict.fromkeys(episode.streams)
            self._extras |= dict.fromkeys(episode.extras)
            if before != (len(self._signals), len(self._cameras), len(self._extras)):
                self._by_short_name = None
                yield True
