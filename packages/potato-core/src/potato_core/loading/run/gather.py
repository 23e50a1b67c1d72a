"""Gathering the signals of some samples, and decoding their images into the batches' arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from potato_core.loading.plan.columns import BatchColumn
from potato_core.loading.plan.spec import LoaderSpec
from potato_core.loading.run.decode import CameraDecoding, Sharing, Task
from potato_core.loading.run.held_frames import WindowSharing
from potato_core.loading.run.recycler import ArrayRecycler
from potato_core.loading.run.shuffle_buffer import ShuffleBuffer
from potato_core.loading.run.windows import SignalWindows, window
from potato_core.media.video.decoder import MAX_IDLE_DECODERS
from potato_core.model.indexing import Array, Indices

#: By camera, an array for each batch.
Images: TypeAlias = dict[str, list[Array]]


@dataclass(frozen=True)
class SampleRefs:
    """Sample `i` is frame `frames[i]` of the chunk in slot `slots[i]` of the buffer `buffers[places[i]]`."""

    buffers: list[ShuffleBuffer]
    places: Indices
    slots: Indices
    frames: Indices

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, which: slice | Indices) -> "SampleRefs":
        return SampleRefs(self.buffers, self.places[which], self.slots[which], self.frames[which])

    def overshoots(self) -> Indices:
        """How far each sample lies past the end of an episode that, once read, was cut by a short camera."""
        found = np.zeros_like(self.frames)
        for buffer, which in self.by_buffer():
            found[which] = self.frames[which] - buffer.last_frames[self.slots[which]]
        return np.maximum(found, 0)

    def by_buffer(self) -> Iterator[tuple[ShuffleBuffer, slice | Indices]]:
        """Each buffer, and which samples come from it."""
        if len(self.buffers) == 1:
            yield self.buffers[0], slice(None)
            return
        for place, buffer in enumerate(self.buffers):
            if len(which := np.flatnonzero(self.places == place)):
                yield buffer, which


class Gathered(NamedTuple):
    """Everything but the images of some samples. `rows` places them in their batches, and `failures` is by row."""

    rows: Indices
    arrays: dict[str, Array]
    failures: dict[int, BaseException]
    #: The rows whose frame turned out not to exist.
    absent: list[int]


class Gatherer:
    """Collects some samples' signals from chunks that have been read, and makes the tasks that decode their images.

    Sample `i` goes to row `rows[i]` of the batches, counted as if they were joined. `is_urgent` says that the caller is
    already waiting for these batches.
    """

    def __init__(
        self,
        spec: LoaderSpec,
        samples: SampleRefs,
        rows: Indices,
        images: Images,
        sharing: WindowSharing | None = None,
        is_urgent: bool = False,
        recycler: ArrayRecycler | None = None,
    ) -> None:
        self._spec = spec
        self._samples = samples
        self._rows = rows
        self._images = images
        self._sharing = sharing
        self._is_urgent = is_urgent
        # Where samples come from several buffers, the arrays differ in size each time, and none would be used again.
        self._recycler = recycler if len(samples.buffers) == 1 else None
        self._decodings: list[CameraDecoding] = []

    def tasks(self, batches: int) -> list[Task]:
        """The tasks that still have to decode images for the first `batches` batches. They may run in parallel."""
        if not self._decodings and len(self._samples):
            self._decodings = list(map(self._decoding, self._spec.cameras))
        decoders = MAX_IDLE_DECODERS // max(1, len(self._decodings))
        return [task for decoding in self._decodings for task in decoding.tasks(batches, decoders)]

    def gathered(self) -> list[Gathered]:
        """One for each buffer, with the failures of the tasks that have run."""
        if not len(self._samples):
            return []
        failures: dict[int, BaseException] = {}
        for column, decoding in zip(self._spec.cameras, self._decodings, strict=True):
            for place in sorted(decoding.failures):
                failures.setdefault(self._rows.item(place // len(column.offsets or (0,))), decoding.failures[place])
        found, overshoots = [], self._samples.overshoots()
        for buffer, which in self._samples.by_buffer():
            rows, own = self._rows[which], {}
            if failures or buffer.failures:
                pairs = zip(rows.tolist(), self._samples.slots[which].tolist(), strict=True)
                own = {row: error for row, one in pairs if (error := buffer.failures.get(one, failures.get(row)))}
            found.append(Gathered(rows, self._gather_from(buffer, which), own, rows[overshoots[which] > 0].tolist()))
        return found

    def _gather_from(self, buffer: ShuffleBuffer, which: slice | Indices) -> dict[str, Array]:
        spec, source = self._spec, buffer.reader.source
        slots, frames = self._samples.slots[which], self._samples.frames[which]
        origins, arrays = buffer.origins[slots], {}
        rows, windows = origins + frames, dict[str | None, SignalWindows]()
        pads: dict[str, Array] = {}
        for column in spec.columns:
            if (key := column.pad_key) is not None and key not in pads:
                windows[key] = SignalWindows(origins, frames, buffer.last_frames[slots], column.offsets or ())
                pads[key] = windows[key].is_pad
            if not column.is_camera:
                table = buffer.tables[column.key]
                arrays[column.key] = (
                    table.take(rows, axis=0) if key is None else windows[key].take(table, self._recycler)
                )
            if spec.options.pad:
                pads[column.mask_key] = np.repeat(_mask(column, source)[None], len(frames), axis=0)
        arrays |= pads | {"episode": buffer.episodes[slots], "frame": frames.copy(), "task": buffer.tasks[rows]}
        if spec.is_mix:
            arrays["dataset"] = np.full(len(frames), source, np.int64)
        return spec.finished(arrays, source)

    def _decoding(self, column: BatchColumn) -> CameraDecoding:
        samples, offsets = self._samples, column.offsets or (0,)
        streams = np.full(len(samples), None, object)
        indices = np.zeros((len(samples), len(offsets)), np.int64)
        groups = np.full_like(indices, -1)
        holders, keys, leads = np.full(len(samples), None, object), np.zeros_like(indices), np.zeros_like(indices)
        groups_before, is_shared = 0, False
        for buffer, which in samples.by_buffer():
            slots, chunks = samples.slots[which], buffer.reader.chunks
            streams[which], firsts = buffer.streams[column.key][slots], buffer.first_frames[column.key][slots, None]
            shown, _ = window(samples.frames[which], buffer.last_frames[slots], offsets)
            indices[which] = shown - firsts
            held = self._sharing and self._sharing.of(buffer, column)
            if held:
                holders[which], keys[which], is_shared = held, held.origins[slots, None] + shown, True
                leads[which] = held.leads(shown, self._is_urgent)
            if chunks.group > 1:
                most = int(buffer.last_frames.max()) // chunks.group + 2
                numbers = groups_before + slots[:, None] * most + (shown - chunks.phase) // chunks.group + 1
                groups[which] = np.where(firsts < 0, -1, numbers)
                groups_before += len(buffer.episodes) * most
            elif held:
                # A frame that several of these windows hold is a group of its own.
                _, numbers, counts = np.unique(keys[which].ravel(), return_inverse=True, return_counts=True)
                numbers = numbers.reshape(shown.shape)
                groups[which] = np.where((counts[numbers] > 1) & (firsts >= 0), groups_before + numbers, -1)
                groups_before += len(counts)
        absent = np.flatnonzero(samples.overshoots())
        streams[absent], holders[absent], groups[absent] = None, None, -1
        sharing = None
        if is_shared:
            sharing = Sharing(np.repeat(holders, len(offsets)).tolist(), keys.ravel().tolist(), leads.ravel().tolist())
        outs = [out.reshape(-1, *column.shape) for out in self._images[column.key]]
        targets = (self._rows[:, None] * len(offsets) + np.arange(len(offsets))).ravel()
        return CameraDecoding(streams.repeat(len(offsets)), indices.ravel(), groups.ravel(), outs, targets, sharing)


def _mask(column: BatchColumn, source: int) -> Array:
    """Where a source's values are real."""
    mask, own = np.zeros(() if column.is_camera else column.shape, bool), column.shapes[source]
    if own is not None:
        mask[... if column.is_camera else tuple(map(slice, own))] = True
    return mask
