"""The checks on a single episode. This is the part that runs in workers."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from potato_core.model.blocks import read_blocks
from potato_core.model.compare import Description
from potato_core.model.episode import Episode
from potato_core.model.errors import UNUSABLE, UnsupportedError
from potato_core.model.extra import Extra
from potato_core.model.field import Field
from potato_core.model.limits import Limit
from potato_core.model.reader import Reader
from potato_core.model.schema import Origin, Schema, SignalInfo, StreamInfo
from potato_core.model.short_camera import with_counted_cameras
from potato_core.model.stream import Stream
from potato_core.model.topics import is_topic
from potato_core.plugins.checking import Finding
from potato_core.review.checks.cameras import CameraSample
from potato_core.review.checks.clocks import check_clock
from potato_core.review.checks.codes import finding
from potato_core.review.checks.failures import failure
from potato_core.review.checks.format_rules import FormatRules
from potato_core.review.checks.images import check_frames, verify_stored_bytes
from potato_core.review.checks.instructions import distinct_instructions
from potato_core.review.checks.signals import SignalProfile, check_values
from potato_core.review.checks.topics import check_topics
from potato_core.review.checks.traits import Traits, traits_of
from potato_core.review.measures import measures_of
from potato_core.review.motion import Motion, MotionReader, motion_signals
from potato_core.review.rows import Row
from potato_core.transforms.tracing import SourceConventions


class EpisodeProfile(NamedTuple):
    """What is kept of a readable episode, to compare it with the others."""

    num_frames: int
    #: The frame rate, and whether it was measured. `description` has none, so that episodes can share one.
    rate: tuple[float, bool]
    description: Description
    instructions: tuple[str, ...]
    #: A hash of its actions and states. It is empty if they are constant, and so do not identify it.
    digest: bytes
    #: How far each of those signals moved.
    extents: dict[str, float]
    has_action: bool
    traits: Traits | None
    #: With `deep`, each colour camera's `CameraSample.record`.
    looks: dict[str, bytes]


class CheckedEpisode(NamedTuple):
    #: The caller fills in the episode's id.
    findings: list[Finding]
    profile: EpisodeProfile | None
    row: Row | None


@dataclass(frozen=True)
class CheckJob:
    reader: Reader
    rules: FormatRules
    deep: bool
    wants_profile: bool
    #: Whether to make the table's row too, from the same reading.
    wants_row: bool = False


def check_episodes(job: CheckJob, positions: range) -> list[CheckedEpisode]:
    descriptions, conventions = dict[Description, Description](), SourceConventions(job.reader)
    return [_EpisodeCheck(job, position, descriptions, conventions).run() for position in positions]


def errors_at(job: CheckJob, position: int) -> list[Finding]:
    [checked] = check_episodes(job, range(position, position + 1))
    return [one for one in checked.findings if one.severity == "error"]


def require_supported(errors: Sequence[Finding]) -> None:
    """Raise if an episode's only errors are `unsupported`. It may be valid, so it must not be skipped as damaged."""
    if errors and all(one.code == "unsupported" for one in errors):
        raise UnsupportedError(
            errors[0].message + (f" Or go on without {errors[0].field} with --drop." if errors[0].field else "")
        )


class _EpisodeCheck:
    def __init__(
        self, job: CheckJob, position: int, descriptions: dict[Description, Description], conventions: SourceConventions
    ) -> None:
        """`descriptions` holds those seen before, so that equal ones share one object and are pickled once."""
        self._job = job
        self._descriptions = descriptions
        self._conventions = conventions
        self._position = position
        self._origin = Origin("", "", "")
        self._found: list[Finding] = []
        self._failed: list[Finding] = []
        self._infos: dict[str, SignalInfo | StreamInfo] = {}
        self._profiles: dict[str, SignalProfile] = {}
        self._looks: dict[str, bytes] = {}
        self._motion: Motion | None = None

    def run(self) -> CheckedEpisode:
        episode = profile = None
        with self._guard():
            self._origin = self._job.reader.origin(self._position)
            opened = self._job.reader.episode(self._position)
            Limit.FRAMES.check(opened.num_frames, f"episode {opened.episode_id}")
            episode = opened
            episode = with_counted_cameras(opened)
        if episode is not None:
            profile = self._check(episode)
        with self._guard():
            self._found += self._job.rules.episode(self._position, self._origin, episode)
        row = self._row(episode) if self._job.wants_row else None
        return CheckedEpisode(self._findings(), profile, row)

    def _row(self, episode: Episode | None) -> Row:
        row = Row()
        with self._guard():
            row = row if episode is None else Row.of(episode, measures_of(self._motion))
        return row._replace(problem=self._failed[0].message if self._failed else None)

    def _check(self, episode: Episode) -> EpisodeProfile | None:
        if episode.num_frames == 0:
            self._found.append(finding("episode-empty", "the episode has no frames. --only-usable leaves it out."))
        motion = set(motion_signals(episode) if self._job.wants_profile else ())
        reader = MotionReader(episode) if self._job.wants_profile else None
        instructions: tuple[str, ...] = ()
        self._infos = {one.name: StreamInfo(one.name, None, None, problem="unread") for one in episode.fields}
        for name, signal in episode.signals.items():
            with self._guard(name):
                self._check_rows(signal, episode)
                self._found += check_values(signal, self._profiles if name in motion else None, reader)
                self._infos[name] = SignalInfo.of(signal)
        with self._guard():
            self._check_clock(episode)
            instructions = distinct_instructions(episode)
        if reader is not None and not self._failed:
            with self._guard():
                self._motion = reader.motion()
        for name, stream in episode.streams.items():
            with self._guard(name):
                self._check_stream(stream, episode)
        for name, extra in episode.extras.items():
            with self._guard(name):
                self._read_extra(name, extra)
        if not self._job.wants_profile or episode.num_frames == 0:
            return None
        profiles = self._profiles if len(self._profiles) == len(motion) and episode.num_frames > 1 else {}
        extents = {name: one.extent for name, one in profiles.items()}
        digests = b"".join(sorted(one.digest for one in profiles.values()))
        digest = hashlib.blake2b(digests, digest_size=16).digest() if any(extents.values()) else b""
        rate = episode.fps, episode.fps_source == "timestamps"
        has_action = any(one.role == "action" and one.name in motion for one in episode.signals.values())
        description, traits = self._description(episode), traits_of(self._motion)
        return EpisodeProfile(
            episode.num_frames, rate, description, instructions, digest, extents, has_action, traits, self._looks
        )

    def _description(self, episode: Episode) -> Description:
        signals = tuple(info for info in self._infos.values() if isinstance(info, SignalInfo))
        others = tuple(info for info in self._infos.values() if isinstance(info, StreamInfo))
        stated: Mapping[str, Any] = {}
        with self._guard():
            stated = self._conventions.at(self._position)
        description = Description.of(episode, Schema(signals, others), stated).without_rate()
        return self._descriptions.setdefault(description, description)

    def _check_clock(self, episode: Episode) -> None:
        # A bag's frames are just the messages of one of its topics, so check each topic instead.
        if any(map(is_topic, episode.fields)):
            self._found += check_topics(episode)
        elif episode.clock is not None:
            self._check_length(episode.clock.shape[0], episode.num_frames, "timestamps for {:,} frames")
            self._found += check_clock(episode.timestamps, episode.fps)
        if episode.instruction_rows is not None:
            self._check_length(episode.instruction_rows.shape[0], episode.num_frames, "instructions for {:,} frames")

    def _check_rows(self, field: Field, episode: Episode) -> None:
        rows = "images" if isinstance(field, Stream) else "rows"
        if field.timestamps is None:
            self._check_length(len(field), episode.num_frames, f"{rows} for {{:,}} frames", field)
        else:
            self._check_length(len(field), len(field.timestamps), f"{rows} for {{:,}} timestamps", field)
            self._found += () if is_topic(field) else check_clock(field.timestamps, None, field.name)

    def _check_length(self, count: int, expected: int, wording: str, field: Field | None = None) -> None:
        if count != expected:
            advice = "Leave the episode out with --only-usable" + (
                "." if field is None else ", or the field with --drop."
            )
            message = f"there are {count:,} {wording.format(expected)}. {advice}"
            file = field.frames.url if isinstance(field, Stream) else None
            self._found.append(finding("length-mismatch", message, None, None if field is None else field.name, file))

    def _check_stream(self, stream: Stream, episode: Episode) -> None:
        self._check_rows(stream, episode)
        verify_stored_bytes(stream)
        frames = stream.frames
        if len(frames) and not frames.varies_in_size:
            self._infos[stream.name] = StreamInfo(stream.name, frames.frame_shape, frames.dtype.name, unit=stream.unit)
        if self._job.deep:
            self._found += check_frames(stream, episode, look := CameraSample())
            if record := look.record():
                self._looks[stream.name] = record

    def _read_extra(self, name: str, extra: Extra) -> None:
        if (rows := extra.rows) is None:
            extra.read()
        elif self._job.deep:
            for _ in read_blocks(rows, f"extra {name}"):
                pass
        elif count := rows.shape[0]:
            rows.read(count - 1, count)

    @contextmanager
    def _guard(self, field: str | None = None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # An error about the whole dataset would stop other jobs. Here, skip it if the format's rules reported it.
            if isinstance(error, UNUSABLE) or all(one.message != str(error) for one in self._job.rules.dataset()):
                self._failed.append(failure(error, self._origin.url, field))

    def _findings(self) -> list[Finding]:
        """All findings. If a file fails in the same way for several fields, it is reported once."""
        times = Counter(one.message for one in self._failed)
        failed = {one.message: replace(one, field=None) if times[one.message] > 1 else one for one in self._failed}
        others = [one for one in self._found if one.message not in failed]
        root = self._origin.url or None
        return [one if one.file else replace(one, file=root) for one in [*failed.values(), *others]]
