"""Reading a result back before it is published."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np

from potato_core.engines import Engine, batches_of
from potato_core.model.episode import Episode
from potato_core.model.errors import CorruptDataError, OutputError, SourceNotFoundError, UnknownFormatError
from potato_core.model.indexing import Indices
from potato_core.model.reader import Reader
from potato_core.model.runtime.progress import progress
from potato_core.model.signal import Signal
from potato_core.ops.export.plan.field_sets import ArrangedReader
from potato_core.ops.export.request import ExportRequest
from potato_core.plugins.opened import open_reader
from potato_core.plugins.writing import Plan
from potato_core.storage import Source

_SAMPLED_EPISODES = 4
_SAMPLED_ROWS = 256
# With fewer episodes than this, starting workers and opening the result takes longer than reading it back.
_EPISODES_IN_A_TASK = 4096


class RejectedOutputError(OutputError):
    """The result is wrong, so resuming would not help."""


def verify(request: ExportRequest, given: ArrangedReader, plan: Plan, written: Source, engine: Engine) -> list[str]:
    """Check the written result, and return the names of the checks that passed."""
    try:
        checks = [_read_back(written, request.target.format, given, engine), *plan.verify(written)]
    except (CorruptDataError, OutputError, SourceNotFoundError, UnknownFormatError) as error:
        raise RejectedOutputError(f"{request.out.url} failed its check and was not published: {error}") from error
    try:
        loaded = plan.try_consumer(written, request.verify_with) if request.consumer_check else None
    except OutputError as error:
        # The fault may be the consumer's environment, which is no reason to throw the work away.
        raise OutputError(f"{request.out.url} was not published: {error}") from error
    return [*checks, loaded] if loaded else checks


class _Output:
    """The result, opened on first use. The driver opens it only after its workers end, so none inherits its index."""

    def __init__(self, source: Source, format: str, lengths: Indices) -> None:
        self._source = source
        self._format = format
        self.lengths = lengths

    @cached_property
    def reader(self) -> Reader:
        reader = open_reader(self._source, self._format, {})
        if len(reader) != len(self.lengths):
            raise OutputError(f"it has {len(reader):,} episodes, and {len(self.lengths):,} were planned.")
        return reader


def _read_back(written: Source, format: str, given: ArrangedReader, engine: Engine) -> str:
    output, count = _Output(written, format, given.lengths), len(given)
    # A single file was joined in this process, and each forked worker would inherit the memory that the join used.
    if count <= _EPISODES_IN_A_TASK or written.is_file():
        _require_lengths(output, range(count))
    else:
        batches = batches_of(count, _EPISODES_IN_A_TASK, _EPISODES_IN_A_TASK)
        with progress("Reading back", count) as advance:
            for amount in engine.map(_require_lengths, output, batches):
                advance(amount)
    reader = output.reader
    sample = sorted(set(np.linspace(0, count - 1, _SAMPLED_EPISODES).astype(int).tolist()))

    def compare(position: int) -> None:
        if wrong_field := _first_difference(given.episode(position), reader.episode(position)):
            raise OutputError(f"{wrong_field} of episode {position} does not read back as it was given.")

    with ThreadPoolExecutor(engine.threads_per_task(1)) as pool:
        list(pool.map(compare, sample))
    return f"read back: every episode's length, and values and end frames of {len(sample)}"


def _require_lengths(output: _Output, positions: range) -> int:
    reader, lengths = output.reader, output.lengths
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
