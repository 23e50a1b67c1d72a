"""Filtering, sorting and paging the episode list on the server, so that the browser holds only the visible rows."""

import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from potato_core import OptionError
from potato_core.labels.label import TEXTS
from potato_core.plugins import Array
from potato_core.review.checks.codes import IMAGE_CODES
from potato_core.review.expression import Expression
from potato_core.review.table import Table
from potato_viewer.catalogue import Catalogue
from potato_viewer.labelling import Labelling

_MAX_CACHED = 16


class Query(NamedTuple):
    search: str
    #: Empty for all, or `findings`, `unlabelled`, `keep`, `reject` or `split:NAME`.
    show: str
    #: An expression, as `--where` takes it.
    where: str
    #: The episodes that the user selected in a signal's plot, by position. None if there is no selection.
    picked: tuple[int, ...] | None
    #: Empty for the dataset's own order, or `instruction`, `findings` or a column.
    sort: str
    is_descending: bool


class EpisodeTable:
    def __init__(self, catalogue: Catalogue, labelling: Labelling) -> None:
        self._catalogue = catalogue
        self._labelling = labelling
        self._lock = threading.RLock()
        self._cache: dict[Hashable, Any] = {}
        self._cached_revision = 0

    def page(self, query: Query, first: int, count: int, around: int | None) -> dict[str, Any]:
        """`count` rows starting at `first`, and the row number of the episode at position `around`."""
        # Read these first. Otherwise the reply could say "done" beside rows from before the scan ended.
        state = {"status": self._catalogue.status, "is_deep": self._catalogue.is_deep, "revision": self._revision}
        listed = self.listed(query)
        place = next(iter(np.flatnonzero(listed == around).tolist()), None) if around is not None else None
        rows = [self.row(position) for position in listed[first : first + count].tolist()]
        return {"total": len(listed), "first": first, "rows": rows, "place": place, **state}

    def neighbour(self, query: Query, position: int | None, is_above: bool) -> dict[str, Any] | None:
        """The next listed row below or above an episode, or the first row if `position` is None.

        The episode itself need not be listed, since a new label may have filtered it out.
        """
        order = self._order(query)[:: -1 if is_above else 1]
        later = order if position is None else order[np.flatnonzero(order == position)[0] + 1 :]
        return next(map(self.row, later[self._mask(query)[later]][:1].tolist()), None)

    def listed(self, query: Query) -> Array:
        """The positions of the episodes that match the query, in its sort order."""
        order = self._order(query)
        return order[self._mask(query)[order]]

    def row(self, position: int) -> dict[str, Any]:
        catalogue = self._catalogue
        summary, (errors, warnings) = catalogue.summaries[position], self._counts(position)
        return {
            "position": position,
            "id": catalogue.ids[position],
            "instruction": summary.instruction,
            "num_frames": summary.num_frames,
            "problem": summary.problem,
            "splits": catalogue.splits[position],
            "errors": errors,
            "warnings": warnings,
            "findings": [
                {"code": one.code, "severity": one.severity, "frame": one.frame}
                for one in {one.code: one for one in catalogue.findings.get(position, [])[::-1]}.values()
            ],
            "label": self._labelling.shown(position),
        }

    def columns(self) -> Table:
        """The table of episodes with the labels applied, as `--labels` would give it."""
        return self._cached("columns", self._labelled_table)

    @property
    def _revision(self) -> int:
        return self._catalogue.revision + self._labelling.revision

    def _cached(self, what: Hashable, make: Callable[[], Any]) -> Any:
        # Several parts of the page ask for the same list at once. The lock lets one compute it while the others wait.
        with self._lock:
            revision = self._revision
            if revision != self._cached_revision or len(self._cache) > _MAX_CACHED:
                self._cache, self._cached_revision = {}, revision
            cache = self._cache
            if what not in cache:
                cache[what] = make()
            return cache[what]

    def _labelled_table(self) -> Table:
        table, labels = self._catalogue.table(), self._labelling.by_position()
        for name, field in (*zip(TEXTS, TEXTS, strict=True), ("task", "corrected_instruction")):
            table[name] = cells = table[name].astype(object) if name in table else np.full(table.num_rows, "", object)
            for position, label in labels.items():
                cells[position] = getattr(label, field) or cells[position]
        return table

    def _mask(self, query: Query) -> Array:
        mask = np.ones(len(self._catalogue.ids), bool)
        for make, text in (
            (self._show_mask, query.show),
            (self._search_mask, query.search),
            (self._where_mask, query.where),
        ):
            if text:
                mask &= self._cached((make, text), partial(make, text))
        return mask if query.picked is None else mask & np.isin(np.arange(len(mask)), query.picked)

    def _show_mask(self, show: str) -> Array:
        catalogue = self._catalogue
        positions = np.arange(len(catalogue.ids))
        if show.startswith("split:"):
            return np.array([show.removeprefix("split:") in names for names in catalogue.splits], bool)
        if show in ("keep", "reject"):
            return self.columns()["verdict"] == show
        if show == "unlabelled":
            return ~np.isin(positions, [at for at, label in self._labelling.by_position().items() if label])
        if show == "findings":
            return np.array([any(self._counts(position)) for position in positions.tolist()], bool)
        raise OptionError(f"the list cannot show {show!r}.")

    def _search_mask(self, search: str) -> Array:
        words, texts = search.casefold().split(), map(self._text, range(len(self._catalogue.ids)))
        return np.array([all(map(text.__contains__, words)) for text in texts], bool)

    def _where_mask(self, where: str) -> Array:
        expression, table = Expression(where), self.columns()
        for name in (name for name in expression.names if not table.has(name)):
            if self._catalogue.checked is None:
                raise OptionError(f"{name} is not known until the check has ended.")
            if name in IMAGE_CODES:
                raise OptionError(f"{name} is not known until the images are checked. Press Check images.")
        return expression.mask({name: table.column(name) for name in expression.names})

    def _order(self, query: Query) -> Array:
        return self._cached((query.sort, query.is_descending), partial(self._sorted, query.sort, query.is_descending))

    def _sorted(self, sort: str, is_descending: bool) -> Array:
        positions = range(len(self._catalogue.ids))
        if not sort:
            return np.arange(len(positions))[:: -1 if is_descending else 1]
        if sort == "findings":
            return np.array(sorted(positions, key=self._counts, reverse=is_descending), np.int64)
        return np.array(self.columns().order("task" if sort == "instruction" else sort, is_descending), np.int64)

    def _text(self, position: int) -> str:
        catalogue, label = self._catalogue, self._labelling.label(position)
        summary = catalogue.summaries[position]
        parts = [catalogue.ids[position], label.corrected_instruction or summary.instruction or ""]
        parts += [*summary.later_instructions, *catalogue.splits[position]]
        if position in catalogue.findings:
            parts += [finding.code for finding in catalogue.findings[position]]
        if label:
            parts += [label.outcome, label.note, *(phase.name for phase in label.phases)]
        return "\n".join(parts).casefold()

    def _counts(self, position: int) -> tuple[int, int]:
        """The numbers of errors and warnings. An episode that does not open has an error even before the check."""
        findings = self._catalogue.findings.get(position, ())
        errors = sum(finding.severity == "error" for finding in findings) if findings else 0
        return errors or int(self._catalogue.summaries[position].problem is not None), len(findings) - errors
