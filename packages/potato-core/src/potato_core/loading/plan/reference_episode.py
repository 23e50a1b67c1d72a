"""One readable episode of a source, from which the loader learns the shapes and storage of all of them."""

import contextlib
import copy
import hashlib
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

import numpy as np

from potato_core.loading.options import SampleOptions
from potato_core.loading.plan.listing import SourceListing
from potato_core.model.episode import Episode
from potato_core.model.errors import (
    DAMAGE,
    UNUSABLE,
    FieldNotFoundError,
    IncompatibleError,
)
from potato_core.model.field import Field
from potato_core.model.frames import Frames, ImageCodec
from potato_core.model.indexing import Indices
from potato_core.model.naming import fits_any_field, match_field
from potato_core.model.reader import Reader
from potato_core.model.schema import SignalInfo, StreamInfo
from potato_core.transforms.tracing import has_several_sources, stored_at

_MAX_TRIES = 32
# A field that this many episodes lack is taken to be absent from the source.
_MAX_LACKING = 3
_MAX_PROBES = 64
_MAX_VOTES = 5
_ROWS_DIGESTED = 64


class CameraStorage(NamedTuple):
    """How a camera is stored. Keyframes are `group` frames apart, and one of them is frame `phase`."""

    frame_bytes: int
    group: int
    phase: int


class ReferenceEpisode:
    """The first episode in which the cameras and signals that are wanted can be read.

    `probes` has that episode and its position, then one for each other stored dataset that the source draws on.
    """

    def __init__(self, reader: Reader, listing: SourceListing, options: SampleOptions) -> None:
        self.label = listing.label
        self._reader = reader
        signals, cameras = options.signals, options.cameras
        positions = np.flatnonzero(listing.lengths)
        candidates = positions[:_MAX_TRIES].tolist()
        if options.on_error == "skip" and not reader.is_uniform():
            # Episodes that differ from the reference are skipped, so the reference must be a typical one.
            candidates = [*_typical(reader, positions, options), *candidates]
        failures, lacking = [], []
        for position in dict.fromkeys(candidates):
            try:
                self._describe(episode := reader.episode(position), signals, cameras)
            except DAMAGE as error:
                failures.append(type(error)(f"{listing.name(position)} cannot be loaded: {error}"))
                continue
            if _has_all(signals, episode.signals) and _has_all(cameras, episode.streams):
                self._position = position
                self.probes = [(episode, position), *_of_other_datasets(reader, listing, position)]
                return
            lacking.append((episode, position))
            if len(lacking) == _MAX_LACKING:
                break
        if lacking:
            self._describe(lacking[0][0], signals, cameras)
            self._position = lacking[0][1]
            self.probes = [lacking[0], *_of_other_datasets(reader, listing, self._position)]
            return
        if failures:
            raise failures[0]
        reason = next((f" The first problem: {problem}" for problem in listing.problems.values()), "")
        raise IncompatibleError(f"{listing.label} has no frames to load. Check the split or the selection.{reason}")

    def reads_the_same(self, options: SampleOptions) -> bool:
        """Read the episode again, as another process does before it works on this source."""
        again = copy.copy(self)
        again._describe(self._reader.episode(self._position), options.signals, options.cameras)
        return (again.digest, again.storage) == (self.digest, self.storage)

    def _describe(self, episode: Episode, signals: Sequence[str] | None, cameras: Sequence[str] | None) -> None:
        if signals is None or cameras is None:
            # A field that cannot be read is listed among the extras, and would otherwise be left out unnoticed.
            for name, extra in episode.extras.items():
                if extra.problem:
                    try:
                        extra.read()
                    except UNUSABLE as error:
                        raise type(error)(f"{error} To go on without it, use .drop({name!r}).") from None
        self.signals = {name: SignalInfo.of(signal) for name, signal in episode.signals.items()}
        self.numeric = {name: self.signals[name] for name, one in episode.signals.items() if one.dtype.kind in "biuf"}
        self.camera_names = list(episode.streams)
        # Asking a video for its clock reads its index.
        fields: list[Field] = [
            *episode.signals.values(),
            *map(episode.streams.exact, _wanted(cameras, episode.streams)),
        ]
        self.with_own_clock = {field.name for field in fields if field.clock is not None}
        self.cameras: dict[str, StreamInfo] = {}
        self.storage: dict[str, CameraStorage] = {}
        for name in _wanted(cameras, episode.streams):
            stream = episode.streams.exact(name)
            self.storage[name] = _storage(stream.frames)
            self.cameras[name] = StreamInfo.read(stream)
        digest = hashlib.sha256()
        for name in _wanted(signals, episode.signals):
            if name in self.numeric and (signals is not None or self.signals[name].role in ("action", "state")):
                digest.update(episode.signals.exact(name)[:_ROWS_DIGESTED].astype("<f4").tobytes())
        #: Tells apart datasets whose episodes have the same names, lengths and tasks.
        self.digest = digest.hexdigest()


def _typical(reader: Reader, positions: Indices, options: SampleOptions) -> list[int]:
    """Of a few episodes from all over the source, those whose wanted fields have the commonest names and shapes."""
    layouts: dict[int, Hashable] = {}
    places = np.linspace(0, len(positions) - 1, min(len(positions), _MAX_VOTES)).astype(np.int64)
    for position in positions[places].tolist():
        with contextlib.suppress(*UNUSABLE):
            episode = reader.episode(position)
            signals = map(episode.signals.exact, _wanted(options.signals, episode.signals))
            cameras = map(episode.streams.exact, _wanted(options.cameras, episode.streams))
            layouts[position] = (
                frozenset((one.name, one.row_shape) for one in signals),
                frozenset((one.name, StreamInfo.of(one).frame_shape) for one in cameras),
            )
    commonest = [layout for layout, _ in Counter(layouts.values()).most_common(1)]
    return [position for position, layout in layouts.items() if layout in commonest]


def _of_other_datasets(reader: Reader, listing: SourceListing, first: int) -> Iterator[tuple[Episode, int]]:
    if not has_several_sources(reader):
        return
    met = {stored_at(reader, first)}
    for position in np.flatnonzero(listing.lengths).tolist():
        if len(met) < _MAX_PROBES and (stored := stored_at(reader, position)) not in met:
            # A damaged one is reported when it is drawn.
            with contextlib.suppress(*UNUSABLE):
                yield reader.episode(position), position
                met.add(stored)


def find(wanted: str, names: Collection[str], what: str) -> str | None:
    """The full name, or None if nothing fits. An ambiguous one is an error."""
    return match_field(wanted, names, what) if _has(wanted, names) else None


def _has(wanted: str, names: Collection[str]) -> bool:
    # The lookup saves a scan of all names for each of thousands of full names.
    return wanted in names or fits_any_field(wanted, names)


def _has_all(wanted: Sequence[str] | None, names: Collection[str]) -> bool:
    return all(_has(name, names) for name in wanted or ())


def _wanted(wanted: Sequence[str] | None, fields: Mapping[str, object]) -> list[str]:
    try:
        found = fields if wanted is None else (find(name, fields, "field") for name in wanted)
        return [name for name in found if name is not None]
    except FieldNotFoundError:
        # `batch_columns` will say which name is ambiguous, and in which source.
        return []


def _storage(frames: Frames) -> CameraStorage:
    if not len(frames):
        return CameraStorage(0, 1, 0)
    # Image files may be stored in groups, but once fetched each decodes alone.
    starts = np.arange(len(frames)) if frames.encoding in get_args(ImageCodec) else frames.group_starts()
    sizes = np.diff(starts, append=len(frames))
    group = int(np.median(sizes[1:-1])) if len(sizes) > 2 else int(sizes.max())
    return CameraStorage(frames.stored_frame_bytes(), group, int(starts[1]) % group if len(starts) > 1 else 0)
