"""Looking at every episode once, without its pictures, to learn what there is to write."""

import contextlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from potato_core.engines import Engine, batches_of
from potato_core.media import VideoFrames, copy_key
from potato_core.model.compare import Description
from potato_core.model.episode import Episode, FpsSource
from potato_core.model.errors import (
    UNUSABLE,
    CorruptDataError,
    IncompatibleError,
)
from potato_core.model.progress import progress
from potato_core.model.reader import Reader
from potato_core.model.schema import Schema, SignalInfo, StreamInfo
from potato_core.model.stream import Stream
from potato_core.plugins.writing import VideoFacts
from potato_core.transforms.tracing import SourceConventions

# Fewer are inspected sooner than a worker starts and loads its libraries.
_LEAST_IN_A_TASK = 64


class Variant(NamedTuple):
    """What an episode's values mean, and how its pictures are stored. Most datasets have one."""

    description: Description
    #: How each of the schema's streams is stored.
    encodings: tuple[VideoFacts | str, ...]


@dataclass
class Inspection:
    """The lists have an entry for each readable episode, in order."""

    positions: list[int] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    variants: list[Variant] = field(default_factory=list)
    #: The streams whose packets can be copied.
    copyable: list[tuple[str, ...]] = field(default_factory=list)
    problems: dict[int, Exception] = field(default_factory=dict)
    tasks: Counter[str] = field(default_factory=Counter)
    rates: set[tuple[float, FpsSource]] = field(default_factory=set)


def inspect(reader: Reader, engine: Engine, needs_alignment: bool) -> Inspection:
    whole, distinct = Inspection(), dict[Variant, Variant]()
    # This loads the codecs and parsers that the episodes need once, for all forked workers.
    with contextlib.suppress(*UNUSABLE):
        reader.schema()
    with progress("Planning", len(reader)) as advance:
        for batch in engine.map(
            _inspect_batch, (reader, needs_alignment), batches_of(len(reader), least=_LEAST_IN_A_TASK)
        ):
            whole.positions += batch.positions
            whole.lengths += batch.lengths
            whole.copyable += batch.copyable
            shared = {id(variant): variant for variant in batch.variants}
            shared = {key: distinct.setdefault(variant, variant) for key, variant in shared.items()}
            whole.variants += [shared[id(variant)] for variant in batch.variants]
            whole.problems |= batch.problems
            whole.tasks.update(batch.tasks)
            whole.rates |= batch.rates
            advance(len(batch.positions) + len(batch.problems))
    return whole


def _inspect_batch(shared: tuple[Reader, bool], positions: range) -> Inspection:
    reader, needs_alignment = shared
    batch, distinct = Inspection(), dict[Variant, Variant]()
    conventions = SourceConventions(reader)
    for position in positions:
        try:
            episode = reader.episode(position)
            variant = _variant_of(episode, conventions.at(position), needs_alignment)
            tasks = dict.fromkeys(episode.instructions or [episode.instruction], 1)
            copyable = tuple(name for name, stream in episode.streams.items() if copy_key(stream.frames))
        except UNUSABLE as error:
            batch.problems[position] = error.with_traceback(None)
            continue
        batch.positions.append(position)
        batch.lengths.append(episode.num_frames)
        batch.copyable.append(copyable)
        batch.variants.append(distinct.setdefault(variant, variant))
        batch.tasks.update(tasks)
        batch.rates.add((episode.fps, episode.fps_source))
    return batch


def _variant_of(episode: Episode, conventions: Mapping[str, Any], needs_alignment: bool) -> Variant:
    # A declaration can stand in for a missing file, so only a read shows that the rows are there.
    if (probe := next((signal for signal in episode.signals.values() if len(signal)), None)) is not None:
        probe[-1]
    streams = [_describe(stream) for stream in episode.streams.values()]
    if needs_alignment:
        if episode.num_frames == 0:
            raise IncompatibleError("it has no frames.")
        episode.require_aligned(episode.fields)
    schema = Schema(tuple(map(SignalInfo.of, episode.signals.values())), tuple(info for info, _ in streams))
    return Variant(Description.of(episode, schema, conventions), tuple(encoding for _, encoding in streams))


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
        info = StreamInfo.of(stream)
        if info.problem:
            raise CorruptDataError(info.problem)
    except UNUSABLE as error:
        raise type(error)(f"{error} To go on without this camera, use --drop {stream.name}.") from error
    return info, encoding
