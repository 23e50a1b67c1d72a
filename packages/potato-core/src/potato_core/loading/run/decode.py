"""Decoding a camera's frames into the batches' arrays, as tasks for several threads."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from potato_core.loading.run.held_frames import HeldFrames
from potato_core.model.errors import UNUSABLE, PotatoError
from potato_core.model.frames import Frames
from potato_core.model.indexing import Array, Indices

Task: TypeAlias = Callable[[], None]
_PART_BYTES = 4 << 20


class Sharing(NamedTuple):
    """By place: where its frame may wait for other windows, its key there, and its `HeldFrames.leads`."""

    holders: Sequence[HeldFrames | None]
    keys: Sequence[int]
    leads: Sequence[int]


class CameraDecoding:
    """Place `i` takes frame `indices[i]` of `streams[i]`, or zeros where that is None.

    The places run through `outs`, which are `(N, H, W, C)` and all but the last of one length. `groups[i]` is
    the same for the places whose frames decode together, and negative where a frame decodes alone.
    """

    def __init__(
        self,
        streams: Sequence[Frames | None],
        indices: Indices,
        groups: Indices,
        outs: list[Array],
        sharing: Sharing | None,
    ) -> None:
        self._streams = streams
        self._indices = indices
        self._groups = groups
        self._outs = outs
        self._sharing = sharing
        self._size = len(outs[0])
        self._step = max(1, _PART_BYTES // max(1, outs[0][0].nbytes))
        #: What is wrong with the frames that could not be decoded, by place.
        self.failures: dict[int, PotatoError] = {}

    def tasks(self) -> list[Task]:
        return [*self._gathers(), *self._scatters()]

    def _gathers(self) -> Iterator[Task]:
        for first, out in zip(itertools.count(0, self._size), self._outs):
            for start in range(0, len(out), self._step):
                stop = min(start + self._step, len(out))
                if self._groups[first + start : first + stop].min() < 0:
                    yield partial(self._gather, first + start, out[start:stop])

    def _gather(self, first: int, out: Array) -> None:
        part = slice(first, first + len(out))
        streams, indices = self._streams[part], self._indices[part].tolist()
        kinds: list[type | None] = list(map(type, streams))
        for place in np.flatnonzero(self._groups[part] >= 0).tolist():
            kinds[place] = None
        if self._sharing is not None:
            places = [first + at for at, kind in enumerate(kinds) if kind is not None]
            missing = self._copy_held(places)
            for place in set(places).difference(missing):
                kinds[place - first] = None
        stop = 0
        for kind, alike in itertools.groupby(kinds):
            start, stop = stop, stop + len(list(alike))
            if kind is None:
                continue
            if not issubclass(kind, Frames):
                out[start:stop] = 0
                continue
            try:
                kind.gather_into(streams[start:stop], indices[start:stop], out[start:stop])  # type: ignore[arg-type]
            except UNUSABLE:
                self._one_by_one(range(first + start, first + stop))
        if self._sharing is not None:
            self._hold(missing)

    def _scatters(self) -> Iterator[Task]:
        places = np.flatnonzero(self._groups >= 0)
        if not len(places):
            return
        places = places[np.argsort(self._groups[places], kind="stable")]
        cuts = [0, *(np.flatnonzero(np.diff(self._groups[places])) + 1).tolist(), len(places)]
        start = 0
        for cut in cuts[1:]:
            if cut - start >= self._step or cut == len(places):
                yield partial(self._scatter, places[start:cut].tolist())
                start = cut

    def _scatter(self, places: list[int]) -> None:
        for (_, held, to_index), alike in itertools.groupby(places, self._numbering):
            if not (some := self._copy_held(list(alike))):
                continue
            try:
                self._decode_and_keep_passed(some, held, to_index)
            except UNUSABLE:
                self._one_by_one(some)
            self._hold(some)

    def _numbering(self, place: int) -> tuple[int, HeldFrames | None, int]:
        """Its stream and holder, and what turns a key into an index. Chunks with one lazy stream differ in the last."""
        if self._sharing is None or (held := self._sharing.holders[place]) is None:
            return id(self._streams[place]), None, 0
        return id(self._streams[place]), held, self._indices.item(place) - self._sharing.keys[place]

    def _decode(self, places: list[int], more: Sequence[tuple[int, Array]] = ()) -> None:
        """Decode these places of one stream, and any `more` frames of it, each into its own array."""
        frames, indices, outs = self._streams[places[0]], self._indices[places], list(map(self._out, places))
        assert frames is not None
        if more:
            indices, outs = np.append(indices, [index for index, _ in more]), outs + [out for _, out in more]
        frames.scatter_into(indices, outs)

    def _one_by_one(self, places: Sequence[int]) -> None:
        """Find exactly which frames fail, so that what is skipped does not depend on how the work was divided."""
        for place in places:
            try:
                self._decode([place])
            except UNUSABLE as error:
                self.failures[place] = error.with_traceback(None)

    def _out(self, place: int) -> Array:
        return self._outs[place // self._size][place % self._size]

    def _copy_held(self, places: list[int]) -> list[int]:
        """Fill the places whose frames another window has left, and return the rest."""
        if self._sharing is None:
            return places
        holders, keys, _ = self._sharing
        missing = []
        for place in places:
            if (held := holders[place]) is None or (picture := held.take(keys[place])) is None:
                missing.append(place)
            else:
                self._out(place)[...] = picture
        return missing

    def _hold(self, places: list[int]) -> None:
        """Leave the frames that were decoded for these places to the windows that are still to come."""
        if self._sharing is not None:
            holders, keys, _ = self._sharing
            for place in places:
                if (held := holders[place]) is not None and held.wants(keys[place]) and place not in self.failures:
                    held.keep(keys[place], self._out(place).copy())

    def _decode_and_keep_passed(self, places: list[int], held: HeldFrames | None, to_index: int) -> None:
        """Frames that are decoded on the way to these are kept too, since their windows would decode them again."""
        if self._sharing is None or held is None:
            self._decode(places)
            return
        _, keys, leads = self._sharing
        shown = {keys[place]: leads[place] for place in places}
        # The last frame of each group, by the key of the first that is worth keeping.
        spans = {key - lead: key for key, lead in sorted(shown.items())}
        if not (passed := [key for span in spans.items() for key in reversed(range(*span)) if key not in shown]):
            self._decode(places)
            return
        with held.keeping(passed) as pictures:
            self._decode(places, [(key + to_index, picture) for key, picture in pictures.items()])
