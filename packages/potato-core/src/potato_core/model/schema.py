"""Descriptions of fields and episodes that hold no values."""

from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from potato_core.model.episode import Episode
from potato_core.model.errors import UNUSABLE
from potato_core.model.limits import Limit
from potato_core.model.signal import Role, Signal
from potato_core.model.stream import Modality, Stream

if TYPE_CHECKING:
    from typing_extensions import Self

# NumPy computes a dtype's name in Python on each access, and it is needed for every signal of every episode.
_dtype_name = lru_cache(maxsize=64)(attrgetter("name"))


@dataclass(frozen=True)
class SignalInfo:
    """`dtype` is NumPy's name, `text` or `bytes`."""

    name: str
    row_shape: tuple[int, ...]
    dtype: str
    role: Role = "other"
    names: tuple[str, ...] | None = None
    unit: str | None = None

    @classmethod
    def of(cls, signal: Signal) -> "Self":
        rows = signal.rows
        dtype = signal.content if (stored := rows.dtype).kind == "O" else _dtype_name(stored)
        return cls._shared(signal.name, rows.shape[1:], dtype, signal.role, signal.names, signal.unit)

    @classmethod
    @lru_cache(maxsize=256)
    def _shared(cls, *values: Any) -> "Self":
        """Reuse one object for equal signals. Most episodes have the same ones, and identity makes comparison fast."""
        return cls(*values)


@dataclass(frozen=True)
class StreamInfo:
    """A value is None if it is unknown. If a damaged file is the cause, `problem` has the error."""

    name: str
    frame_shape: tuple[int, int, int] | None
    dtype: str | None
    modality: Modality = "color"
    encoding: str | None = None
    unit: str | None = None
    kind: str = ""
    problem: str | None = None

    @classmethod
    def of(cls, stream: Stream) -> "Self":
        try:
            return cls.read(stream)
        except UNUSABLE as error:
            return cls(stream.name, None, None, stream.modality, None, stream.unit, stream.kind, str(error))

    @classmethod
    def read(cls, stream: Stream) -> "Self":
        """Like `of`, but raises the error instead of storing it in `problem`."""
        frames = stream.frames
        shape = None if frames.varies_in_size else frames.frame_shape
        Limit.PIXELS.check(shape[0] * shape[1] if shape else 0, f"stream {stream.name} of {frames.url}")
        return cls(stream.name, shape, frames.dtype.name, stream.modality, frames.encoding, stream.unit, stream.kind)


@dataclass(frozen=True)
class Schema:
    """The fields of an episode."""

    signals: tuple[SignalInfo, ...] = ()
    streams: tuple[StreamInfo, ...] = ()
    extras: tuple[str, ...] = ()

    @classmethod
    def of(cls, episode: Episode) -> "Self":
        return cls(
            tuple(map(SignalInfo.of, episode.signals.values())),
            tuple(map(StreamInfo.of, episode.streams.values())),
            tuple(episode.extras),
        )


class Summary(NamedTuple):
    """One line of an episode list. A value is None if it needs a scan, or if the episode has a `problem`."""

    num_frames: int | None = None
    instruction: str | None = None
    problem: str | None = None
    #: The instructions after the first, if it changes. This may include some from frames that a view has trimmed.
    later_instructions: tuple[str, ...] = ()

    @classmethod
    def of(cls, episode: Episode) -> "Summary":
        texts = () if episode.instruction_rows is None else dict.fromkeys(episode.instructions)
        later = tuple(text for text in texts if text != episode.instruction)
        return cls(episode.num_frames, episode.instruction, later_instructions=later)


class Origin(NamedTuple):
    """Where an episode is stored, whatever views it has passed through. `url` is empty for one in memory."""

    url: str
    format: str
    episode_id: str
