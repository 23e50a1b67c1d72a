"""Reading a result back before it is published."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from potato_core.engines import Engine, batches_of
from potato_core.model.episode import Episode
from potato_core.model.errors import CorruptDataError, OutputError, SourceNotFoundError, UnknownFormatError
from potato_core.model.indexing import Indices
from potato_core.model.progress import progress
from potato_core.model.reader import Reader
from potato_core.model.signal import Signal
from potato_core.ops.export.plan.prepare import Prepared
from potato_core.ops.export.request import ExportRequest
from potato_core.plugins.opened import open_reader
from potato_core.plugins.writing import Survey
from potato_core.storage import Source

_SAMPLED_EPISODES = 4
_SAMPLED_ROWS = 256
# Fewer are read back sooner than workers start and open the result.
_EPISODES_IN_A_TASK = 4096


class RejectedOutputError(OutputError):
    """The result is wrong, so resuming would not help."""


def verify(request: ExportRequest, prepared: Prepared, written: Source, engine: Engine) -> list[str]:
    """The names of the checks that passed."""
    try:
        checks = [_read_back(written, request.target.format, prepared.survey, engine), *prepared.plan.verify(written)]
    except (CorruptDataError, OutputError, SourceNotFoundError, UnknownFormatError) as error:
        raise RejectedOutputError(f"{request.out.url} failed its check and was not published: {error}") from error
    try:
        loaded = prepared.plan.try_consumer(written, request.verify_with) if request.consumer_check else None
    except OutputError as error:
        # The fault may be the consumer's environment, which is no reason to throw the work away.
        raise OutputError(f"{request.out.url} was not published: {error}") from error
    return [*checks, loaded] if loaded else checks


def _read_back(written: Source, format: str, survey: Survey, engine: Engine) -> str:
    reader, count = open_reader(written, format, {}), len(survey.lengths)
    if len(reader) != count:
        raise OutputError(f"it has {len(reader):,} episodes, and {count:,} were planned.")
    # One file was joined in this process, and every fork would start with the memory that took.
    if count <= _EPISODES_IN_A_TASK or written.is_file():
        _require_lengths((reader, survey.lengths), range(count))
    else:
        batches = batches_of(count, _EPISODES_IN_A_TASK, _EPISODES_IN_A_TASK)
        with progress("Reading back", count) as advance:
            for amount in engine.map(_require_lengths, (reader, survey.lengths), batches):
                advance(amount)
    sample = np.unique(np.linspace(0, count - 1, _SAMPLED_EPISODES).astype(int)).tolist()

    def compare(position: int) -> None:
        if wrong_field := _first_difference(survey.reader.episode(position), reader.episode(position)):
            raise OutputError(f"{wrong_field} of episode {position} does not read back as it was given.")

    with ThreadPoolExecutor(engine.threads_per_task(1)) as pool:
        list(pool.map(compare, sample))
    return f"read back: every episode's length, and values and end frames of {len(sample)}"


def _require_lengths(shared: tuple[Reader, Indices], positions: range) -> int:
    reader, lengths = shared
    for position, summary in zip(positions, reader.summaries(positions, scan=True), strict=True):
        if summary.num_frames != lengths[position]:
            wrong = f"{summary.num_frames} frames, where {lengths[position]} were planned."
            raise OutputError(f"episode {position}: {summary.problem or wrong}")
    return len(positions)


def _first_difference(given: Episode, written: Episode) -> str | None:
    if given.instruction != written.instruction:
        return "the instruction"
    for name, signal in given.signals.items():
        if name not in written.signals or not _agree(signal, written.signals.exact(name)):
            return name
    for name, stream in given.streams.items():
        copy = written.streams.get(name)
        if copy is None or len(copy) != len(stream):
            return name
        if len(copy) and (copy[0].shape != stream.frames.frame_shape or copy[-1].size == 0):
            return name
    return None


def _agree(given: Signal, written: Signal) -> bool:
    if given.shape != written.shape or given.dtype.name != written.dtype.name:
        return False
    ends = (slice(_SAMPLED_ROWS), slice(max(_SAMPLED_ROWS, len(given) - _SAMPLED_ROWS), None))
    return all(np.array_equal(given[rows], written[rows], equal_nan=given.dtype.kind in "fc") for rows in ends)
