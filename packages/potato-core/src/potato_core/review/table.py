"""The table with a row for each episode."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from potato_core.labels.label import TEXTS
from potato_core.labels.view import Labelled
from potato_core.model.errors import OptionError
from potato_core.model.indexing import Array
from potato_core.model.naming import fits_any_field, match_field, offer_names
from potato_core.model.notebook import html_table
from potato_core.model.reader import Reader, lineage
from potato_core.plugins.checking import Finding
from potato_core.review import measures
from potato_core.review.checks.codes import EPISODE_CODES, IMAGE_CODES
from potato_core.review.operators import number_in
from potato_core.review.scan import Depth, TableScan, scan

_ABOUT_FINDINGS = {
    "findings": "The codes of `check`'s findings, joined by commas",
    "errors": "How many of them are errors",
    "warnings": "How many of them are warnings",
}
#: The columns that every dataset has. The others are its episodes' attributes and labels.
DEFINITIONS = {
    "episode": "The episode's id",
    "position": "Its place in the dataset, from 0",
    "length": "Its number of frames",
    "duration": "Its length in seconds",
    "task": "Its opening instruction",
    "split": "The splits that it is in, joined by commas",
    **measures.DEFINITIONS,
    **_ABOUT_FINDINGS,
    "problem": "Why it cannot be read, if it cannot",
}
_FROM_METADATA = ("episode", "position", "split")


class Table(dict[str, Array]):
    """Columns by name, with a row for each episode. A missing number is NaN, and any other missing value is None."""

    #: The findings that name an episode, if the table has columns for them.
    findings: Sequence[Finding] = ()
    #: The findings from comparing episodes that are not about any single one.
    general_findings: Sequence[Finding] = ()
    #: The codes that were looked for. They are not keys of the table, but `column` accepts them.
    codes: Sequence[str] = ()

    @property
    def num_rows(self) -> int:
        return len(self["episode"])

    def copy(self) -> "Table":
        table = Table({name: column.copy() for name, column in self.items()})
        vars(table).update(vars(self))
        return table

    def has(self, name: str) -> bool:
        return name in self or name in self.codes or fits_any_field(name, self)

    def column(self, name: str) -> Array:
        """A column by its full or short name. For a finding's code, a mask of the episodes that have that finding."""
        if not self.has(name):
            raise unknown_column(name, [self])
        if name in self.codes and name not in self:
            return np.array([name in codes.split(",") for codes in self["findings"]], bool)
        return self[match_field(name, self, "column")]

    def order(self, name: str, descending: bool = False) -> list[int]:
        """The positions sorted by a column, with the missing values last."""
        cells = self.column(name).tolist() if name != "episode" else list(range(self.num_rows))
        present = [position for position, cell in enumerate(cells) if cell is not None and cell == cell]
        present.sort(key=lambda position: _sort_key(cells[position]), reverse=descending)
        return present + sorted(set(range(len(cells))).difference(present))

    def _repr_html_(self) -> str:
        return html_table(list(self), zip(*self.values(), strict=True), self.num_rows)


def _sort_key(cell: Any) -> tuple[bool, Any]:
    """Sort numbers, including texts that spell one, before other texts."""
    number = number_in(cell)
    return (True, cell) if number is None or math.isnan(number) else (False, number)


def unknown_column(name: str, tables: Iterable[Table]) -> OptionError:
    known = dict.fromkeys([*DEFINITIONS, *(column for table in tables for column in table), *EPISODE_CODES])
    return OptionError(
        f"there is no column {name!r}. {offer_names(name, known, 'columns', len(known))} A text goes in quotes."
    )


class Tables:
    """A reader's tables, each made when it is first needed and then kept."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._made: dict[Depth, Table] = {}

    def at(self, depth: Depth, workers: int | None = None, engine: str = "local") -> Table:
        if depth not in self._made:
            self._made[depth] = _table(self.reader, depth, scan(self.reader, depth, workers, engine))
        return self._made[depth]

    def having(self, names: Collection[str], workers: int | None = None, engine: str = "local") -> Table:
        """The cheapest table that has these columns, if any table has them."""
        if set(names) <= set(_FROM_METADATA):
            return _listed(self.reader)
        depth = max(map(depth_of, names))
        # A deeper table can be reused for metrics, but not for `findings`, which a deep check would change.
        made = [one for one in self._made if one >= depth] if depth < Depth.FINDINGS else []
        table = self.at(min(made, default=depth), workers, engine)
        # A format's own codes are known only once its rules have run.
        if depth < Depth.FINDINGS and any("-" in name and not table.has(name) for name in names):
            return self.at(Depth.FINDINGS, workers, engine)
        return table


def depth_of(name: str) -> Depth:
    if name in IMAGE_CODES:
        return Depth.IMAGES
    if name in EPISODE_CODES or name in _ABOUT_FINDINGS:
        return Depth.FINDINGS
    return Depth.MEASURES if name in measures.DEFINITIONS else Depth.ATTRIBUTES


def _listed(reader: Reader) -> Table:
    splits = [""] * len(reader)
    for name, positions in reader.splits().items():
        for position in positions:
            splits[position] = f"{splits[position]},{name}" if splits[position] else name
    ids = np.array(reader.episode_ids(), object)
    return Table(episode=ids, position=np.arange(len(reader)), split=np.array(splits, object))


def _table(reader: Reader, depth: Depth, found: TableScan) -> Table:
    columns: dict[str, Any] = _listed(reader) | {name: _array(cells) for name, cells in found.columns.items()}
    columns |= _finding_columns(found.findings, columns["episode"]) if depth >= Depth.FINDINGS else {}
    table = Table({name: columns[name] for name in DEFINITIONS if depth_of(name) <= depth})
    attributes = dict(found.attributes)
    if any(isinstance(view, Labelled) for view in lineage(reader)):
        labels = {name: attributes.pop(name, [None] * len(reader)) for name in TEXTS}
        table |= {name: _array(["" if cell is None else cell for cell in cells]) for name, cells in labels.items()}
    for name, cells in attributes.items():
        if name not in DEFINITIONS:
            table[name] = _array(cells)
        elif cells != found.columns.get(name):
            table[f"metadata.{name}"] = _array(cells)
    table.findings = [one for one in found.findings if one.episode is not None]
    table.general_findings = [one for one in found.findings if one.episode is None]
    table.codes = found.codes
    return table


def _finding_columns(findings: Iterable[Finding], ids: Array) -> dict[str, Array]:
    positions = {episode_id: position for position, episode_id in enumerate(ids)}
    codes, counts = np.full(len(ids), "", object), {name: np.zeros(len(ids), np.int64) for name in ("error", "warning")}
    for one in findings:
        if (position := positions.get(one.episode)) is not None:
            counts[one.severity][position] += 1
            if one.code not in codes[position].split(","):
                codes[position] += f",{one.code}" if codes[position] else one.code
    return {"findings": codes, "errors": counts["error"], "warnings": counts["warning"]}


def _array(cells: Sequence[Any]) -> Array:
    """The cells as an array of the simplest dtype that holds them all exactly."""
    kinds = set(map(type, cells))
    if kinds == {bool}:
        return np.array(cells, bool)
    if kinds & {int, float} and kinds <= {int, float, type(None)}:
        largest = max((abs(cell) for cell in cells if type(cell) is int), default=0)
        if kinds == {int} and largest < 2**63:
            return np.array(cells, np.int64)
        if largest < 2**53:
            return np.array([math.nan if cell is None else cell for cell in cells], np.float64)
    return np.array(cells, object)
