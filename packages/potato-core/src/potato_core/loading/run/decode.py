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
    """What lets windows share decoded frames. Each list has an entry for each place of a `CameraDecoding`.

    For each requested frame, `holders` has its cache and `keys` its key there. `leads` says how many earlier frames
    are worth caching too.
    """

    holders: Sequence[HeldFrames | None]
    keys: Sequence[int]
    leads: Sequence[int]


class CameraDecoding:
    """Decodes one camera's frames for a few batches. Each frame that a batch needs is a numbered *place*.

    Place `i` is frame `indices[i]` of `streams[i]`, or zeros if that stream is None. It is written to row `targets[i]`
    of the `(N, H, W, C)` arrays in `outs`, counted as if they were joined. The targets rise, and all arrays but the
    last have the same length. Places with the same `groups[i]` follow the same keyframe and are decoded together. A
    negative group means that the frame decodes alone.
    """

    def __init__(
        self,
        streams: Array,
        indices: Indices,
        groups: Indices,
        outs: list[Array],
        targets: Indices,
        sharing: Sharing | None,
    ) -> None:
        self._streams = streams
        self._indices = indices
        self._groups = groups
        self._outs = outs
        self._targets = targets
        self._sharing = sharing
        self._size = len(outs[0])
        self._step = max(1, _PART_BYTES // max(1, outs[0][0].nbytes))
        self._left = np.arange(len(targets))
        self._is_paused = np.zeros(len(targets), bool)
        #: By group, the keys of the frames that are passed on the way to the first batch's and that later ones need.
        self._wanted_later: dict[int, set[int]] = {}
        #: What is wrong with the frames that could not be decoded, by place.
        self.failures: dict[int, PotatoError] = {}

    def tasks(self, count: int, decoders: int) -> list[Task]:
        """The tasks that finish the first `count` batches. A group of frames that they need is normally decoded whole.

        If they need at most `decoders` groups, each group stops at the last frame that is needed now, and its decoder
        continues from there in the next call.
        """
        places, groups, self._wanted_later = self._left, self._groups[self._left], {}
        is_due, is_paused = self._targets[places] < count * self._size, self._is_paused
        if not is_due.all():
            pairs = list(zip(groups.tolist(), self._indices[places].tolist(), strict=True))
            lasts = dict(sorted(pair for pair in itertools.compress(pairs, is_due) if pair[0] >= 0))
            is_begun = np.array([group in lasts for group, _ in pairs])
            is_passed = ~is_due & [index <= lasts.get(group, -1) for group, index in pairs]
            if len(lasts) > decoders:
                is_due |= is_begun
            elif not self._hold_for_later(places[is_passed]):
                is_due |= is_passed
            self._is_paused = is_begun[~is_due]
        self._left, alone, is_grouped = places[~is_due], places[is_due & (groups < 0)], is_due & (groups >= 0)
        # Tasks are of one size, since a small last one costs as much to hand over as any other.
        size = -(-len(alone) // max(1, round(len(alone) / self._step))) or 1
        gathers = [partial(self._gather, alone[at : at + size]) for at in range(0, len(alone), size)]
        # Paused groups go first, before another takes their decoder.
        paused, fresh = places[is_grouped & is_paused], places[is_grouped & ~is_paused]
        step = 1 if self._wanted_later else self._step
        return [*gathers, *self._scatters(paused, self._step), *self._scatters(fresh, step)]

    def _hold_for_later(self, places: Indices) -> bool:
        """If there is room, have the decoder keep these places' frames in `HeldFrames` as it passes them.

        Writing them to their batches now would delay the first batch while the kernel zeroes a whole round's memory.
        """
        if self._sharing is None:
            return False
        wanted: dict[int, set[int]] = {}
        for place in places.tolist():
            wanted.setdefault(self._groups.item(place), set()).add(self._sharing.keys[place])
        count, holders = sum(map(len, wanted.values())), {self._sharing.holders[place] for place in places.tolist()}
        if fits := all(held is not None and held.has_room(count) for held in holders):
            self._wanted_later = wanted
        return fits

    def _gather(self, places: Indices) -> None:
        if self._sharing is not None:
            places = np.array(self._copy_held(places.tolist()), np.int64)
        streams, indices = self._streams[places].tolist(), self._indices[places].tolist()
        numbers, rows = np.divmod(self._targets[places], self._size)
        stop = 0
        # Places that lie side by side in one batch have the same shift from their place to their row.
        alike = zip(map(type, streams), numbers.tolist(), (rows - np.arange(len(rows))).tolist(), strict=True)
        for (kind, number, shift), run in itertools.groupby(alike):
            start, stop = stop, stop + len(list(run))
            out = self._outs[number][start + shift : stop + shift]
            if not issubclass(kind, Frames):
                out[...] = 0
                continue
            try:
                kind.gather_into(streams[start:stop], indices[start:stop], out)
            except UNUSABLE:
                self._one_by_one(places[start:stop].tolist())
        if self._sharing is not None:
            self._hold(places.tolist())

    def _scatters(self, places: Indices, step: int) -> Iterator[Task]:
        """Tasks of whole groups, each with at least `step` places."""
        if not len(places):
            return
        places = places[np.argsort(self._groups[places], kind="stable")]
        cuts = [0, *(np.flatnonzero(np.diff(self._groups[places])) + 1).tolist(), len(places)]
        start = 0
        for cut in cuts[1:]:
            if cut - start >= step or cut == len(places):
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
        """A place's stream, its `HeldFrames`, and the offset from a key there to a frame's index in the stream.

        Chunks that share one lazy stream differ only in that offset.
        """
        if self._sharing is None or (held := self._sharing.holders[place]) is None:
            return id(self._streams[place]), None, 0
        return id(self._streams[place]), held, self._indices.item(place) - self._sharing.keys[place]

    def _decode(self, places: list[int], more: Sequence[tuple[int, Array]] = ()) -> None:
        """Decode these places of one stream, and any `more` frames of it, each into its own array."""
        frames, indices, outs = self._streams[places[0]], self._indices[places], list(map(self._out, places))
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
        number, row = divmod(self._targets.item(place), self._size)
        return self._outs[number][row]

    def _copy_held(self, places: list[int]) -> list[int]:
        """Copy in the frames that were already decoded for another window, and return the places still to decode."""
        if self._sharing is None:
            return places
        holders, keys, _ = self._sharing
        missing = []
        for place in places:
            if (held := holders[place]) is None or (image := held.take(keys[place])) is None:
                missing.append(place)
            else:
                self._out(place)[...] = image
        return missing

    def _hold(self, places: list[int]) -> None:
        """Keep the frames that were just decoded for these places, if later windows will need them."""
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
        wanted = [key for group in set(self._groups[places].tolist()) for key in self._wanted_later.get(group, ())]
        wanted += [key for span in spans.items() for key in reversed(range(*span))]
        if not (passed := [key for key in dict.fromkeys(wanted) if key not in shown]):
            self._decode(places)
            return
        with held.keeping(passed) as images:
            self._decode(places, [(key + to_index, image) for key, image in images.items()])
