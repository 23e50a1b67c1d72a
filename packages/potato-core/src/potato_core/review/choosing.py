"""Choosing episodes by an expression, by key, or by whether they are usable."""

from collections.abc import Iterable, Sequence

import numpy as np

from potato_core.engines import batches_of, start_engine
from potato_core.labels.view import rejections
from potato_core.model.indexing import Indices
from potato_core.model.progress import progress
from potato_core.model.reader import Reader
from potato_core.review.checks.episode import CheckJob, errors_at
from potato_core.review.checks.format_rules import FormatRules
from potato_core.review.expression import Expression
from potato_core.review.table import Tables, unknown_column
from potato_core.transforms.episodes.concatenation import Concatenation
from potato_core.transforms.episodes.lookup import by_keys_if_present


def chosen(
    readers: Sequence[Reader],
    where: str | None = None,
    exclude: Iterable[str | int] = (),
    workers: int | None = None,
    engine: str = "local",
) -> list[Indices]:
    """The positions that stay in each reader. With several, a key is one of theirs joined, such as `1/demo_3`."""
    expression = None if where is None else Expression(where)
    joined = Concatenation(readers)
    stays = np.ones(len(joined), bool)
    stays[by_keys_if_present(joined if len(readers) > 1 else readers[0], exclude)] = False
    masks = np.split(stays, np.cumsum([len(reader) for reader in readers[:-1]], dtype=np.int64))
    if expression is not None:
        fitting = matching(expression, [Tables(reader) for reader in readers], workers, engine)
        return [positions[mask[positions]] for positions, mask in zip(fitting, masks, strict=True)]
    return [np.flatnonzero(mask) for mask in masks]


def matching(expression: Expression, sources: Sequence[Tables], workers: int | None, engine: str) -> list[Indices]:
    """The positions that fit in each source. A column that only some of them have is missing in the others."""
    tables = [source.having(expression.names, workers, engine) for source in sources]
    for name in expression.names:
        # A view with no episodes has no attributes, so nothing can be said of the name.
        if not any(table.has(name) for table in tables) and any(table.num_rows for table in tables):
            raise unknown_column(name, tables)
    each = (
        {name: table.column(name) if table.has(name) else np.full(table.num_rows, None) for name in expression.names}
        for table in tables
    )
    return [np.flatnonzero(expression.mask(columns)) for columns in each]


def outside_usable_masks(reader: Reader) -> list[int]:
    """The positions that their own source's `usable` mask does not list. A source with no mask rules out nothing."""
    mask = reader.splits().get("usable")
    return [] if mask is None else sorted(set(range(len(reader))) - set(mask))


def usable(reader: Reader, deep: bool, workers: int | None, engine: str) -> list[int]:
    """The positions that are not rejected in the labels, not masked out, and have no error."""
    ruled_out = {*rejections(reader), *outside_usable_masks(reader)}
    left = [position for position in range(len(reader)) if position not in ruled_out]
    batches = [left[run.start : run.stop] for run in batches_of(len(left), least=1 if deep else 16)]
    job, kept = CheckJob(reader, FormatRules(reader), deep, wants_profile=False), []
    with start_engine(engine, workers, [reader]) as runner, progress("Checking", len(left)) as advance:
        for batch, sound in zip(batches, runner.map(_without_errors, job, batches), strict=True):
            kept += sound
            advance(len(batch))
    return kept


def _without_errors(job: CheckJob, positions: list[int]) -> list[int]:
    return [position for position in positions if not errors_at(job, position)]
