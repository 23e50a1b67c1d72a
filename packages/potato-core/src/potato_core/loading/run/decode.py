"""Decoding a camera's frames into the batches' arrays, as tasks for several threads."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from potato_core.model.errors import UNUSABLE, PotatoError
from potato_core.model.frames import Frames
from potato_core.model.indexing import Array, Indices

Task: TypeAlias = Callable[[], None]
_PART_BYTES = 4 << 20


class CameraDecoding:
    """LoaderPosition `i` takes frame `indices[i]` of `streams[i]`, or zeros where that is None.

    The places run through `outs`, which are `(N, H, W, C)` and all but the last of one length. `groups[i]` is
    the same for the places whose frames decode together, and negative where a frame decodes alone.
    """

    def __init__(self, streams: Sequence[Frames | None], indices: Indices, groups: Indices, outs: list[Array]) -> None:
        self._streams = streams
        self._indices = indices
        self._groups = groups
        self._outs = outs
        self._step = max(1, _PART_BYTES // max(1, outs[0][0].nbytes))
        #: What is wrong with the frames that could not be decoded, by place.
        self.failures: dict[int, PotatoError] = {}

    def tasks(self) -> list[Task]:
        return [*self._gathers(), *self._scatters()]

    def _gathers(self) -> Iterator[Task]:
        size = len(self._outs[0])
        for first, out in zip(itertools.count(0, size), self._outs):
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
        for _, alike in itertools.groupby(places, lambda place: id(self._streams[place])):
            some = list(alike)
            try:
                self._decode(some)
            except UNUSABLE:
                self._one_by_one(some)

    def _decode(self, places: list[int]) -> None:
        size, frames = len(self._outs[0]), self._streams[places[0]]
        assert frames is not None
        frames.scatter_into(self._indices[places], [self._outs[place // size][place % size] for place in places])

    def _one_by_one(self, places: Sequence[int]) -> None:
        """Find exactly which frames fail, so that what is skipped does not depend on how the work was divided."""
        for place in places:
            try:
                self._decode([place])
            except UNUSABLE as error:
                self.failures[place] = error.with_traceback(None)
