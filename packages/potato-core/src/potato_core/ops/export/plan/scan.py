"""The single pass over the episodes before writing, which builds each once and collects what the plan needs."""

import contextlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from potato_core.engines import Engine, batches_of
from potato_core.media import VideoFrames, copy_key
from potato_core.model.compare import Description
from potato_core.model.episode import Episode, FpsSource
from potato_core.model.errors import UNUSABLE, CorruptDataError, IncompatibleError
from potato_core.model.naming import list_names
from potato_core.model.reader import Reader, lineage
from potato_core.model.runtime.progress import progress
from potato_core.model.schema import Origin, Schema, SignalInfo, StreamInfo
from potato_core.model.short_camera import with_counted_cameras
from potato_core.model.stream import Stream
from potato_core.ops.export.plan.alignment import add_topics, aligned_topics
from potato_core.ops.export.plan.field_sets import FieldSet
from potato_core.ops.export.plan.usable import reason_of
from potato_core.ops.export.report import TopicReport
from potato_core.ops.export.request import ExportRequest
from potato_core.ops.export.topics import require_confirmed_action
from potato_core.plugins.checking import Finding
from potato_core.plugins.opened import reusing_episodes
from potato_core.plugins.writing import VideoFacts
from potato_core.storage.caches import trim_caches
from potato_core.transforms.time.given_rate import require_one_take, require_true_stated_rate
from potato_core.transforms.time.resample import Resampled
from potato_core.transforms.tracing import SourceConventions, is_bag, trace

# With fewer episodes than this, starting a worker and loading its libraries takes longer than the scan.
_MIN_IN_A_TASK = 64


@dataclass
class Scan:
    """What was found in a range of episodes. The lists have one entry per writable episode, in order."""

    lengths: list[int] = field(default_factory=list)
    #: Each distinct field set, with the number that `field_set_of` gives it.
    field_sets: dict[FieldSet, int] = field(default_factory=dict)
    field_set_of: list[int] = field(default_factory=list)
    #: The streams whose packets can be copied.
    copyable: list[tuple[str, ...]] = field(default_factory=list)
    tasks: Counter[str] = field(default_factory=Counter)
    rates: set[tuple[float, FpsSource]] = field(default_factory=set)
    #: The episodes in which resampling fills gaps, each with those gaps in words.
    gaps: list[tuple[Origin, str]] = field(default_factory=list)
    #: What aligning does to each of a bag's topics.
    topics: dict[str, TopicReport] = field(default_factory=dict)
    #: Why an episode cannot be written, by position.
    problems: dict[int, Exception] = field(default_factory=dict)
    #: The codes of `check`'s errors by position, for a writer that records them.
    error_codes: dict[int, list[str]] = field(default_factory=dict)

    def extend(self, later: "Scan") -> None:
        numbers = [self.field_sets.setdefault(field_set, len(self.field_sets)) for field_set in later.field_sets]
        self.field_set_of += [numbers[number] for number in later.field_set_of]
        self.lengths += later.lengths
        self.copyable += later.copyable
        self.tasks.update(later.tasks)
        self.rates |= later.rates
        self.gaps += later.gaps
        add_topics(self.topics, later.topics.items())
        self.problems |= later.problems
        self.error_codes |= later.error_codes


class _ScanJob(NamedTuple):
    reader: Reader
    needs_alignment: bool
    only_usable: bool
    #: None if the episodes are not to be checked.
    errors_at: Callable[[int], list[Finding]] | None


def scan_episodes(reader: Reader, request: ExportRequest, engine: Engine, decodes_images: bool) -> Scan:
    """With `decodes_images`, the check also decodes every image to look for damage."""
    writer, errors_at = request.target.writer, None
    if request.only_usable or writer.records_verdicts:
        # Imported here, since most exports check nothing and the import would slow down a short merge.
        from potato_core.ops.check.api import error_finder

        errors_at = error_finder(reader, deep=decodes_images)
    # This loads the codecs and parsers that the episodes need once, for all forked workers.
    with contextlib.suppress(*UNUSABLE):
        reader.schema()
    if writer.is_uniform:
        require_confirmed_action(reader)
    whole, job = Scan(), _ScanJob(reader, writer.is_uniform, request.only_usable, errors_at)
    batches = batches_of(len(reader), least=1, most=64) if decodes_images else batches_of(len(reader), _MIN_IN_A_TASK)
    with progress("Planning", len(reader)) as advance:
        for batch in engine.map(_scan_batch, job, batches):
            whole.extend(batch)
            advance(len(batch.lengths) + len(batch.problems))
    return whole


def _scan_batch(job: _ScanJob, positions: range) -> Scan:
    trim_caches(len(job.reader))
    reader, batch, conventions = job.reader, Scan(), SourceConventions(job.reader)
    is_resampled = any(isinstance(view, Resampled) for view in lineage(reader))
    is_aligned = is_resampled and is_bag(reader)
    reusing = reusing_episodes if is_resampled or job.errors_at else contextlib.nullcontext
    for position in positions:
        with reusing():
            errors = job.errors_at(position) if job.errors_at else []
            try:
                if errors and job.only_usable:
                    # The checks are loaded already.
                    from potato_core.review.checks.episode import require_supported

                    require_supported(errors)
                    raise CorruptDataError(reason_of(errors[0]))
                episode = with_counted_cameras(reader.episode(position))
                field_set = _field_set_of(episode, conventions.at(position), job.needs_alignment)
                texts = () if episode.instruction_rows is None else episode.instructions
                copyable = tuple(name for name, stream in episode.streams.items() if copy_key(stream.frames))
                if is_resampled and (gaps := _filled_gaps(reader, position)):
                    batch.gaps.append((reader.origin(position), gaps))
                add_topics(batch.topics, list(aligned_topics(reader, position)) if is_aligned else ())
            except UNUSABLE as error:
                batch.problems[position] = error.with_traceback(None)
                continue
        batch.lengths.append(episode.num_frames)
        batch.copyable.append(copyable)
        batch.field_set_of.append(batch.field_sets.setdefault(field_set, len(batch.field_sets)))
        batch.tasks.update(dict.fromkeys(texts or [episode.instruction], 1))
        batch.rates.add((episode.fps, episode.fps_source))
        if errors:
            batch.error_codes[position] = sorted({one.code for one in errors})
    return batch


def _filled_gaps(reader: Reader, position: int) -> str:
    for view, place in trace(reader, position):
        if isinstance(view, Resampled) and (gaps := view.gaps(place)):
            return list_names([*map(str, gaps)], 3)
    return ""


def _field_set_of(episode: Episode, conventions: Mapping[str, Any], needs_alignment: bool) -> FieldSet:
    # Metadata can describe a signal whose file is missing, so only a read shows that the rows are there.
    if (probe := next((signal for signal in episode.signals.values() if len(signal)), None)) is not None:
        probe[-1]
    streams = [_describe(stream) for stream in episode.streams.values()]
    if needs_alignment:
        if episode.num_frames == 0:
            raise IncompatibleError("it has no frames.")
        episode.require_aligned(episode.fields)
        require_one_take(episode)
        require_true_stated_rate(episode)
    schema = Schema(tuple(map(SignalInfo.of, episode.signals.values())), tuple(info for info, _ in streams))
    return FieldSet(Description.of(episode, schema, conventions), tuple(encoding for _, encoding in streams))


def _describe(stream: Stream) -> tuple[StreamInfo, VideoFacts | str]:
    frames = stream.frames
    try:
        encoding: VideoFacts | str = frames.encoding
        if isinstance(frames, VideoFrames):
            frames.verify_span()
            found = frames.info
            encoding = VideoFacts(found.codec, found.pixel_format, round(float(found.fps), 3) if found.fps else None)
            if (found.height, found.width) != frames.frame_shape[:2]:
                raise CorruptDataError(f"{frames.url} is {found.width}x{found.height}, which is not its declared size.")
        info = StreamInfo.read(stream)
    except UNUSABLE as error:
        raise type(error)(f"{error} To go on without this camera, use --drop {stream.name}.") from error
    return info, encoding
