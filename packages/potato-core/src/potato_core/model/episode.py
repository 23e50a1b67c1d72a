"""One demonstration, in the same shape whatever its format."""

import math
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike

from potato_core.model.errors import IncompatibleError, OptionError
from potato_core.model.extra import Extra, as_extra
from potato_core.model.field import Field, Fields, Frozen, cached_property
from potato_core.model.indexing import Array
from potato_core.model.naming import is_action_name
from potato_core.model.rows import Rows, as_rows, read_seconds
from potato_core.model.series import Series, flatten
from potato_core.model.signal import Signal
from potato_core.model.stream import Stream

if TYPE_CHECKING:
    from typing_extensions import Self

FpsSource = Literal["stated", "given", "timestamps", "published", "default"]
_FPS_SOURCES = get_args(FpsSource)
#: Keys that Potato adds to `metadata`. They are not the source's own, so they are not stored or shown with the rest.
RATE_KEYS = ("fps_is_assumed", "fps_source")
_Field = TypeVar("_Field", Signal, Stream)
_ROLE_BY_NAME: dict[str, Any] = {
    **dict.fromkeys(("action", "actions"), "action"),
    **dict.fromkeys(("state", "observation.state"), "state"),
    **dict.fromkeys(("reward", "rewards"), "reward"),
}


def is_assumed(fps_source: str) -> bool:
    return fps_source in ("published", "default")


def without_rate(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The source's own attributes: `metadata` without `fps_is_assumed` and `fps_source`."""
    return {key: value for key, value in metadata.items() if key not in RATE_KEYS}


def checked_fps(fps: object) -> float:
    if isinstance(fps, bool) or not isinstance(fps, (float, int, Real)) or not 0 < float(fps) < math.inf:
        raise OptionError(f"a frame rate must be a positive number, and {fps!r} was given.")
    return float(fps)


class Episode(Frozen):
    """One demonstration: frozen, lazy and picklable. The frame index is the primary key.

    `signals` and `streams` are `Signal` and `Stream` objects, or arrays by name. `num_frames` defaults to the length of
    the longest signal that has no timestamps of its own, or else the longest such stream. `instruction` defaults to the
    first of `instructions`. `conventions` is what the dataset states about the meaning of its values.

    >>> episode = Episode("0", fps=10, signals={"action": [[0.0, 1.0], [2.0, 3.0]]}, instruction="wave")
    >>> episode.num_frames, episode.duration, list(episode.series)
    (2, 0.2, ['action.0', 'action.1'])
    """

    def __init__(
        self,
        episode_id: str,
        *,
        fps: float,
        signals: Iterable[Signal] | Mapping[str, Signal | ArrayLike] = (),
        streams: Iterable[Stream] | Mapping[str, Stream | ArrayLike] = (),
        extras: Mapping[str, Any] | None = None,
        num_frames: int | None = None,
        instruction: str | None = None,
        instructions: Rows | Sequence[str] | None = None,
        timestamps: Rows | ArrayLike | None = None,
        fps_source: FpsSource = "given",
        metadata: Mapping[str, Any] | None = None,
        conventions: Mapping[str, Any] | None = None,
    ) -> None:
        self._freeze(
            episode_id=episode_id,
            fps=fps,
            signals=signals,
            streams=streams,
            extras=extras,
            num_frames=num_frames,
            instruction=instruction,
            instructions=instructions,
            timestamps=timestamps,
            fps_source=fps_source,
            metadata=metadata,
            conventions=conventions,
        )
        _check(self._arguments)

    def replace(self, **changes: Any) -> "Self":
        """A copy with some constructor arguments changed. Nothing is read."""
        if unknown := changes.keys() - self._arguments.keys():
            raise TypeError(f"an Episode has no argument {min(unknown)!r}")
        # Only the changes are validated: the rest already was, and there may be thousands of fields.
        _check(changes)
        copy = object.__new__(type(self))
        copy._freeze(**(self._arguments | changes))
        return copy

    @property
    def episode_id(self) -> str:
        """The source's own key, such as `demo_12`."""
        return self._arguments["episode_id"]

    @property
    def fps(self) -> float:
        return self._arguments["fps"]

    @property
    def fps_source(self) -> FpsSource:
        return self._arguments["fps_source"]

    @cached_property
    def num_frames(self) -> int:
        if self._arguments["num_frames"] is not None:
            return int(self._arguments["num_frames"])
        for fields in (self.signals, self.streams):
            if lengths := [len(field) for field in fields.values() if field.clock is None]:
                return max(lengths)
        if self.clock is not None:
            return self.clock.shape[0]
        return max(map(len, self.fields), default=0)

    @property
    def duration(self) -> float:
        """`num_frames / fps`, in seconds."""
        return self.num_frames / self.fps

    @property
    def clock(self) -> Rows | None:
        """The recorded timestamps as a lazy array, or None if the source has none."""
        return self._arguments["timestamps"]

    @cached_property
    def timestamps(self) -> Array:
        """float64 seconds from the start: as recorded where the source has them, else `frame / fps`."""
        return read_seconds(self.clock or as_rows(np.arange(self.num_frames) / self.fps))

    @property
    def instruction_rows(self) -> Rows | None:
        """The per-frame instructions as a lazy array, or None if the instruction never changes."""
        return self._arguments["instructions"]

    @cached_property
    def instruction(self) -> str:
        """The instruction at the start of the episode, or `""`."""
        if self._arguments["instruction"] is not None:
            return str(self._arguments["instruction"])
        if already_read := self.__dict__.get("instructions"):
            return str(already_read[0])
        rows = self.instruction_rows
        return str(rows.read(0, 1)[0]) if rows is not None and rows.shape[0] else ""

    @cached_property
    def instructions(self) -> Sequence[str]:
        """One instruction per frame."""
        rows = self.instruction_rows
        return (self.instruction,) * self.num_frames if rows is None else tuple(rows.read_all().tolist())

    @cached_property
    def signals(self) -> Fields[Signal]:
        """Every per-frame field that is not an image, including text and index columns."""
        return Fields(self._arguments["signals"], f"signal of episode {self.episode_id} named")

    @cached_property
    def series(self) -> Fields[Series]:
        """One lazy 1-D view per component of each numeric signal, except index columns."""
        return Fields(flatten(self.signals.values()), f"series of episode {self.episode_id} named")

    @cached_property
    def streams(self) -> Fields[Stream]:
        return Fields(self._arguments["streams"], f"stream of episode {self.episode_id} named")

    @property
    def fields(self) -> list[Field]:
        """The signals, then the streams."""
        return [*self.signals.values(), *self.streams.values()]

    @cached_property
    def extras(self) -> Fields[Extra]:
        """Values that do not have one row per frame. Get one's value with `read()` or `np.asarray`."""
        return Fields(self._arguments["extras"], f"extra of episode {self.episode_id} named")

    @cached_property
    def metadata(self) -> Mapping[str, Any]:
        """The source's attributes as plain JSON values, with `fps_is_assumed` and `fps_source`."""
        rate = {"fps_is_assumed": is_assumed(self.fps_source), "fps_source": self.fps_source}
        return {**self._arguments["metadata"], **rate}

    @property
    def conventions(self) -> Mapping[str, Any] | None:
        """The conventions that its dataset states, such as `control_delta`. None if it is not from a dataset."""
        return self._arguments["conventions"]

    def require_aligned(self, fields: Iterable[Field]) -> None:
        """Raise an `IncompatibleError` for the first field that does not have one row per frame."""
        fields = list(fields)
        for field in fields:
            where = f"{field.name} in episode {self.episode_id}"
            if field.clock is not None:
                raise IncompatibleError(
                    f"{where} has a clock of its own. Align it with --fps (resample), or leave it out with --drop."
                )
            if len(field) != self.num_frames:
                unaligned = [one.name for one in fields if one.clock is None and len(one) != self.num_frames]
                raise IncompatibleError(
                    f"{where} has {len(field)} rows for {self.num_frames} frames, and no timestamps to align them by: "
                    "it ran at another rate, or for another time. Leave out such fields with "
                    f"--drop {shlex.quote(','.join(unaligned))}, or the episode with --episodes or --only-usable. "
                    'In a manifest, a field can state its own "fps".'
                )

    def _repr_html_(self) -> str:
        from potato_core.model.notebook import html_fields, html_heading

        about = f"{self.num_frames:,} frames at {self.fps:g} fps. {self.instruction}"
        return html_heading(f"Episode {self.episode_id}", about) + html_fields(
            self.streams.values(), self.signals.values()
        )

    def __repr__(self) -> str:
        # Only what is known without a read.
        frames = self.__dict__.get("num_frames", self._arguments["num_frames"])
        length = "" if frames is None else f" num_frames={frames},"
        return (
            f"Episode({self.episode_id!r},{length} fps={self.fps:g}, "
            f"signals={list(self.signals)}, streams={list(self.streams)})"
        )


def _check(arguments: dict[str, Any]) -> None:
    """Validate and normalise some or all of an episode's constructor arguments, in place."""
    for name, value in arguments.items():
        if name in _CHECKS:
            arguments[name] = _CHECKS[name](value)


def _checked_fps_source(fps_source: str) -> str:
    if fps_source not in _FPS_SOURCES:
        raise OptionError(f"fps_source is {fps_source!r}. Use one of: {', '.join(_FPS_SOURCES)}.")
    return fps_source


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "episode_id": str,
    "fps": checked_fps,
    "signals": lambda signals: _by_name(signals, Signal),
    "streams": lambda streams: _by_name(streams, Stream),
    "extras": lambda extras: {name: as_extra(value) for name, value in extras.items()} if extras else {},
    "instructions": lambda rows: None if rows is None else as_rows(rows),
    "timestamps": lambda rows: None if rows is None else as_rows(rows),
    "fps_source": _checked_fps_source,
    "metadata": lambda metadata: metadata or {},
}


def _by_name(given: Iterable[_Field] | Mapping[str, Any], kind: type[_Field]) -> dict[str, _Field]:
    if isinstance(given, Mapping):
        return {name: _named(name, value, kind) for name, value in given.items()}
    fields: dict[str, _Field] = {}
    for field in given:
        if (name := field.name) in fields:
            raise IncompatibleError(f"two fields of one episode are both named {name!r}. Rename one.")
        fields[name] = field
    return fields


def _named(name: str, value: Any, kind: type[_Field]) -> _Field:
    if isinstance(value, kind):
        return value if value.name == name else value.replace(name=name)
    field = kind(name, value)
    if isinstance(field, Signal):
        return field.replace(role="action" if is_action_name(name) else _ROLE_BY_NAME.get(name, "other"))
    if field.dtype == np.uint8 and field.frames.frame_shape[2] == 3:
        return field
    return field.replace(modality="depth" if "depth" in name else "other")
