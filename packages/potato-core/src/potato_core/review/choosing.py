"""Choosing episodes by an expression, by key, or by whether they are usable."""

import warnings
from collections.abc import Iterable, Sequence

import numpy as np

from potato_core.engines import batches_of, start_engine
from potato_core.labels.view import rejections
from potato_core.model.errors import PotatoWarning
from potato_core.model.indexing import Array, Indices
from potato_core.model.naming import list_names
from potato_core.model.reader import Reader
from potato_core.model.runtime.progress import progress
from potato_core.review.checks.episode import CheckJob, errors_at, require_supported
from potato_core.review.checks.format_rules import FormatRules
from potato_core.review.expression import Expression
from potato_core.review.operators import cells_of
from potato_core.review.table import Table, Tables, unknown_column
from potato_core.transforms.episodes.concatenation import Concatenation
from potato_core.transforms.episodes.lookup import by_keys_if_present

# With several sources, these columns are computed over all of them joined. The others are computed for each source.
_OF_ALL_SOURCES = ("episode", "split", "episode-duplicate", "episode-near-copy")
_ABOUT_DAMAGE = (
    "problem",
    "errors",
    "findings",
    "file-missing",
    "file-damaged",
    "lfs-pointer",
    "unreadable",
    "unsupported",
)


def chosen(
    readers: Sequence[Reader],
    where: str | None = None,
    exclude: Iterable[str | int] = (),
    workers: int | None = None,
    engine: str = "local",
) -> list[Indices]:
    """The positions to keep in each reader. With several readers, keys start with a reader's number: `1/demo_3`."""
    expression = None if where is None else Expression(where)
    joined = Concatenation(readers)
    stays = np.ones(len(joined), bool)
    stays[by_keys_if_present(joined if len(readers) > 1 else readers[0], exclude)] = False
    if expression is not None:
        stays = matching(expression, [Tables(reader) for reader in readers], stays, workers, engine)
    starts = np.cumsum([len(reader) for reader in readers[:-1]], dtype=np.int64)
    return [np.flatnonzero(mask) for mask in np.split(stays, starts)]


def matching(
    expression: Expression, sources: Sequence[Tables], among: Array, workers: int | None, engine: str
) -> Array:
    """Which episodes of `among` match the expression. A column that a source lacks counts as missing values there."""
    names = expression.names
    for source in sources if "verdict" in names else ():
        # This raises if a rejected recording was not found, and may be one of those without a verdict.
        rejections(source.reader)
    shared = [name for name in names if name in _OF_ALL_SOURCES and len(sources) > 1]
    own = [name for name in names if name not in shared]
    tables = [source.having(own, workers, engine) for source in sources]
    columns = {name: _joined(name, tables) for name in own}
    if shared:
        whole = Tables(Concatenation(source.reader for source in sources)).having(shared, workers, engine)
        columns |= {name: whole.column(name) for name in shared}
    fits = expression.mask(columns)
    if set(names).isdisjoint(_ABOUT_DAMAGE) and "problem" in tables[0]:
        _warn_of_unread(tables, columns.values(), among & ~fits)
    return among & fits


def _joined(name: str, tables: Sequence[Table]) -> Array:
    # A view with no episodes has no attribute columns, so it cannot show that the name is wrong.
    if not any(table.has(name) for table in tables) and any(table.num_rows for table in tables):
        raise unknown_column(name, tables)
    parts = [table.column(name) if table.has(name) else np.full(table.num_rows, None) for table in tables]
    return np.concatenate(parts, dtype=object)


def _warn_of_unread(tables: Sequence[Table], columns: Iterable[Array], is_left_out: Array) -> None:
    problems = _joined("problem", tables)
    is_unread = is_left_out & problems.astype(bool)
    lacking = [[cell is None for cell in cells_of(column[is_unread])] for column in columns]
    if len(places := np.flatnonzero(is_unread)[np.any(lacking, 0)]):
        message = (
            f"the expression leaves out episodes that it could not judge, as they cannot be read: "
            f"{list_names(_joined('episode', tables)[places].tolist(), 5)}. The first: {problems[places[0]]}"
        )
        warnings.warn(message, PotatoWarning, stacklevel=4)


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
    errors = {position: errors_at(job, position) for position in positions}
    for found in errors.values():
        require_supported(found)
    return [position for position in positions if not errors[position]]
