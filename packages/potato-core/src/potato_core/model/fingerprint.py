"""Recognising an episode by its content, whatever its id, location, task, frame rate and component names.

Labels and notes store fingerprints, so a change to what is digested here needs a new version of both.
"""

import base64
import hashlib
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from potato_core.model.episode import Episode
from potato_core.model.errors import UNREADABLE, MissingDependencyError
from potato_core.model.indexing import Array
from potato_core.model.signal import Role, Signal
from potato_core.model.stream import Stream

if TYPE_CHECKING:
    from typing_extensions import Self

_MAX_SIGNALS, _MAX_COMPONENTS, _MAX_CAMERAS = 4, 256, 2
# Of a signal with more values, only the start, the middle and the end are read.
_MAX_VALUES = 1 << 18
_ROLE_ORDER = {"action": 0, "state": 1, "observation": 2}
# Marks the digest of a signal that never moves, which many episodes may share.
_STILL = "="
# A thumbnail is a grid of mean brightness values, with this many cells on each side.
_CELLS = 6
# How much a cell's brightness (0 to 255) may differ when decoded on another machine, and after re-encoding.
_DECODING_NOISE, _ENCODING_NOISE = 1, 4


@dataclass(frozen=True)
class Fingerprint:
    """An episode's length and digests of a few signals, plus thumbnails if its states and observations are constant.

    It still matches after a field is added, renamed, cast to float32 or re-encoded, and after fields are dropped as
    long as one changing signal remains. It does not match after values are changed or frames are cut. Exact duplicates
    match each other.

    >>> def take(first): return Fingerprint.of(Episode("0", fps=10, signals={"state": [first, 1.0]}))
    >>> take(0.0).matches(take(0.0)), take(0.0).matches(take(0.5))
    (True, False)
    """

    num_frames: int
    signals: Mapping[str, str] = field(default_factory=dict, hash=False)
    images: Mapping[str, bytes] = field(default_factory=dict, hash=False)
    #: Whether a field was left out because it cannot be read.
    is_partial: bool = field(default=False, compare=False)
    _needs_images: bool = field(default=False, compare=False, repr=False)

    @classmethod
    def of(cls, episode: Episode) -> "Self":
        return cls.of_signals(episode.num_frames, episode.signals.values()).with_images(episode.streams.values())

    @classmethod
    def of_signals(cls, num_frames: int, signals: Iterable[Signal]) -> "Self":
        """The first step of `of`, for a writer that sees the signals before the images."""
        digests, is_partial = {}, False
        for signal in _identifying(signals):
            try:
                (digests[signal.name, signal.role],) = _digests(signal, [len(signal)])
            except UNREADABLE:
                is_partial = True
        return cls._of_digests(num_frames, digests, is_partial)

    @classmethod
    def of_joined(cls, lengths: Sequence[int], signals: Iterable[Signal]) -> "list[Self]":
        """A faster `of_signals` for many episodes, whose rows are concatenated in `signals`."""
        columns = {(signal.name, signal.role): _digests(signal, lengths) for signal in _identifying(signals)}
        return [
            cls._of_digests(length, {key: digests[place] for key, digests in columns.items()}, False)
            for place, length in enumerate(lengths)
        ]

    @classmethod
    def _of_digests(cls, num_frames: int, digests: Mapping[tuple[str, Role], str], is_partial: bool) -> "Self":
        # Scripted actions can repeat exactly between episodes. Sensor readings never do, unless they are constant.
        measured = (digest for (_, role), digest in digests.items() if role in ("state", "observation"))
        needs_images = all(digest.startswith(_STILL) for digest in measured)
        return cls(num_frames, {name: digest for (name, _), digest in digests.items()}, {}, is_partial, needs_images)

    def with_images(self, streams: Iterable[Stream]) -> "Self":
        """The second step of `of`: adds thumbnails from up to two cameras, if the signals are not distinctive."""
        if not self._needs_images:
            return self
        images, is_partial = {}, self.is_partial
        for stream in sorted(streams, key=lambda one: (one.modality != "color", one.name))[:_MAX_CAMERAS]:
            try:
                if count := len(stream):
                    images[stream.name] = _thumbnail(stream[count // 3]) + _thumbnail(stream[2 * count // 3])
            except (*UNREADABLE, MissingDependencyError):
                is_partial = True
        return replace(self, images=images, is_partial=is_partial)

    def __bool__(self) -> bool:
        """Whether it holds more than a length."""
        return bool(self.signals or self.images)

    @property
    def motions(self) -> set[str]:
        """The digests of the signals that move."""
        return {digest for digest in self.signals.values() if not digest.startswith(_STILL)}

    def matches(self, now: "Fingerprint") -> bool:
        """Whether `now` is certainly the same recording. `FingerprintIndex` also finds one that was re-encoded."""
        return self.distance(now) <= _DECODING_NOISE

    def distance(self, now: "Fingerprint") -> float:
        """How much the thumbnails differ, or infinity if `now` cannot be the same recording."""
        if self.is_contradicted_by(now):
            return math.inf
        found = [digest for digest in self.signals.values() if digest in now.signals.values()]
        gaps = [gap for image in self.images.values() if (gap := _thumbnail_distance(image, now)) <= _ENCODING_NOISE]
        is_whole = len(found) == len(self.signals) and not self.images
        is_proved = is_whole or gaps or not self.motions.isdisjoint(found)
        return max(gaps, default=0) if is_proved else math.inf

    def is_contradicted_by(self, now: "Fingerprint") -> bool:
        """Whether the lengths differ, or the values of a field that both have.

        A digest may match under another name.
        """
        return (
            self.num_frames != now.num_frames
            or any(name in now.signals and one not in now.signals.values() for name, one in self.signals.items())
            or self._images_differ(now)
        )

    def _images_differ(self, now: "Fingerprint") -> bool:
        """Every camera that both have must match. If they share no camera name, any one pair of thumbnails must."""
        if not (self.images and now.images):
            return False
        gaps = {name: _thumbnail_distance(image, now) for name, image in self.images.items()}
        return (
            max((gap for name, gap in gaps.items() if name in now.images), default=min(gaps.values())) > _ENCODING_NOISE
        )

    def to_json(self) -> dict[str, Any]:
        images = {name: base64.b64encode(image).decode() for name, image in self.images.items()}
        return {"frames": self.num_frames, "signals": dict(self.signals)} | ({"pictures": images} if images else {})

    @classmethod
    def from_json(cls, given: Any) -> "Self":
        """Raises `ValueError` if `given` is not a valid fingerprint."""
        match given:
            case {"frames": int(frames), "signals": dict(signals)} if isinstance(given.get("pictures", {}), dict):
                coded = given.get("pictures", {})
                if all(isinstance(text, str) for text in (*signals.values(), *coded.values())):
                    images = {name: base64.b64decode(text) for name, text in coded.items()}
                    if all(len(image) == 2 * _CELLS**2 for image in images.values()):
                        return cls(frames, signals, images)
        raise ValueError('the "fingerprint" is not one that Potato wrote')


class FingerprintIndex:
    """An index of stored fingerprints, to look up an episode without comparing it with every one."""

    def __init__(self, stored: Sequence[Fingerprint]) -> None:
        self._stored = stored
        self._places: dict[str | int, list[int]] = defaultdict(list)
        for place, one in enumerate(stored):
            keys: Collection[str | int] = {one.num_frames, *one.signals.values()}
            for key in keys:
                self._places[key].append(place)

    def find(self, now: Fingerprint) -> list[int]:
        """The indices of the best matches, in order. There are several where episodes are duplicates."""
        sharing = [self._places[digest] for digest in now.signals.values() if digest in self._places]
        candidates = min(sharing, key=len) if sharing else self._same_length(now)
        distances = {place: self._stored[place].distance(now) for place in candidates}
        least = min(distances.values(), default=math.inf)
        return [place for place, distance in distances.items() if distance == least < math.inf]

    def find_edited(self, now: Fingerprint) -> int | None:
        """The index of a recording that was partly edited, recognised by a moving signal that no other one has.

        It is right only if the index holds every episode that the dataset had.
        """
        owners = [self._places.get(digest, []) for digest in now.motions]
        sole = {places[0] for places in owners if len(places) == 1}
        if len(sole) != 1 or any(places and sole.isdisjoint(places) for places in owners):
            return None
        stored = self._stored[place := sole.pop()]
        return None if replace(stored, signals={}).is_contradicted_by(now) else place

    def _same_length(self, now: Fingerprint) -> list[int]:
        """The stored fingerprints of the same length, which could match `now` without sharing a signal's digest."""
        return self._places.get(now.num_frames, []) if now.images or not now.signals else []


def _identifying(signals: Iterable[Signal]) -> list[Signal]:
    """The signals to digest. Counters change with every edit, and rewards and flags are only a last resort."""
    numbers = [one for one in signals if one.role != "index" and one.dtype.kind in "biuf"]
    chosen = [one for one in numbers if one.role in _ROLE_ORDER] or numbers
    return sorted(chosen, key=lambda one: (_ROLE_ORDER.get(one.role, 0), one.name))[:_MAX_SIGNALS]


def _digests(signal: Signal, lengths: Sequence[int]) -> list[str]:
    """One digest per episode, where `signal` holds the concatenated rows of episodes with these lengths."""
    width = math.prod(signal.row_shape)
    most = max(3, _MAX_VALUES // max(1, width))
    if max(lengths) <= most:
        values, counts = signal[:], lengths
    else:
        runs = [_sampled(signal, start, stop, most) for start, stop in pairwise(accumulate(lengths, initial=0))]
        values, counts = np.concatenate(runs), list(map(len, runs))
    values = values.reshape(len(values), width)[:, :: width // _MAX_COMPONENTS + 1]
    with np.errstate(all="ignore"):
        # Adding zero gives -0.0 the bits of 0.0, and NaN has many bit patterns too.
        columns = values.T.astype("<f4", order="C") + np.float32(0)
    columns[np.isnan(columns)] = np.nan
    bounds = pairwise(accumulate(counts, initial=0))
    return [_digest(length, columns[:, start:stop]) for length, (start, stop) in zip(lengths, bounds, strict=True)]


def _sampled(signal: Signal, start: int, stop: int, most: int) -> Array:
    if stop - start <= most:
        return signal[start:stop]
    step = most // 3
    return np.concatenate([signal[first : first + step] for first in (start, (start + stop - step) // 2, stop - step)])


def _digest(length: int, columns: Array) -> str:
    data, rows = columns.tobytes(), columns.shape[1]
    # Components are sorted, since a merge may put them in another order.
    components = sorted([data[at : at + 4 * rows] for at in range(0, len(data), 4 * rows or 1)])
    digest = hashlib.sha256(b"".join([b"%d " % length, *components])).hexdigest()[:16]
    return _STILL + digest if all(one == one[:4] * rows for one in components) else digest


def _thumbnail(image: Array) -> bytes:
    levels = image.astype(np.float32)
    if image.dtype != np.uint8:
        levels = 16 * np.log2(1 + np.abs(np.nan_to_num(levels)))
    for axis in (0, 1):
        starts = np.arange(_CELLS) * levels.shape[axis] // _CELLS
        sizes = np.maximum(np.diff(starts, append=levels.shape[axis]), 1)
        levels = np.add.reduceat(levels, starts, axis) / sizes.reshape(-1, *[1] * (2 - axis))
    return bytes(np.rint(levels.mean(axis=2)).clip(0, 255).astype(np.uint8))


def _thumbnail_distance(image: bytes, now: Fingerprint) -> float:
    """The largest difference in brightness between a thumbnail and the most similar one of `now`."""
    gaps = (max(abs(a - b) for a, b in zip(image, other, strict=True)) for other in now.images.values())
    return min(gaps, default=math.inf)
