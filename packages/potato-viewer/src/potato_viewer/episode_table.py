"""Searching, sorting and paging the episode list on the server, so that the browser holds only the visible rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from potato_core import OptionError
from potato_viewer.catalogue import Catalogue
from potato_viewer.labelling import Labelling


class Query(NamedTuple):
    search: str
    #: Empty for all, or `findings`, `unlabelled`, `keep`, `reject` or `split:NAME`.
    show: str
    #: Empty for the dataset's own order, or `instruction`, `length`, `split` or `findings`.
    sort: str
    is_descending: bool


class EpisodeTable:
    def __init__(self, catalogue: Catalogue, labelling: Labelling) -> None:
        self._catalogue = catalogue
        self._labelling = labelling
        self._last: tuple[object, object, Sequence[int]] = (None, None, ())

    def page(self, query: Query, first: int, count: int, around: int | None) -> dict[str, Any]:
        """`count` rows from `first` on, and the place in the list of the episode at position `around`."""
        # Read the status first. Otherwise the reply could say "done" beside rows from before the scan ended.
        status = self._catalogue.status
        order = self._order(query)
        place = order.index(around) if around is not None and around in order else None
        rows = [self.row(position) for position in order[first : first + count]]
        return {"total": len(order), "first": first, "rows": rows, "place": place, "status": status}

    def row(self, position: int) -> dict[str, Any]:
        catalogue, label = self._catalogue, self._labelling.label(position)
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
            "codes": sorted({finding["code"] for finding in catalogue.findings.get(position, ())}),
            "verdict": label.verdict,
            "outcome": label.outcome,
            "phases": len(label.phases),
        }

    def _order(self, query: Query) -> Sequence[int]:
        state, labels = (query, self._catalogue.revision), self._labelling.labels
        last_state, last_labels, order = self._last
        if state == last_state and labels is last_labels:
            return order
        order = range(len(self._catalogue.ids))
        if query.show:
            order = list(filter(self._filter(query.show), order))
        if words := query.search.casefold().split():
            texts = zip(order, map(self._text, order), strict=True)
            order = [position for position, text in texts if all(map(text.__contains__, words))]
        if query.sort:
            order = sorted(order, key=self._sort_key(query.sort), reverse=query.is_descending)
        elif query.is_descending:
            order = order[::-1]
        self._last = state, labels, order
        return order

    def _filter(self, show: str) -> Callable[[int], bool]:
        if show.startswith("split:"):
            return lambda position: show.removeprefix("split:") in self._catalogue.splits[position]
        if show in ("keep", "reject"):
            return lambda position: self._labelling.label(position).verdict == show
        if show == "unlabelled":
            return lambda position: not self._labelling.label(position)
        if show == "findings":
            return lambda position: any(self._counts(position))
        raise OptionError(f"the list cannot show {show!r}.")

    def _sort_key(self, sort: str) -> Callable[[int], Any]:
        summaries = self._catalogue.summaries
        keys: dict[str, Callable[[int], Any]] = {
            "instruction": lambda position: (summaries[position].instruction or "").casefold(),
            "length": lambda position: summaries[position].num_frames or 0,
            "split": self._catalogue.splits.__getitem__,
            "findings": self._counts,
        }
        if sort not in keys:
            raise OptionError(f"the list cannot be sorted by {sort!r}.")
        return keys[sort]

    def _text(self, position: int) -> str:
        catalogue, label = self._catalogue, self._labelling.label(position)
        summary = catalogue.summaries[position]
        parts = [catalogue.ids[position], summary.instruction or "", *summary.later_instructions]
        parts += catalogue.splits[position]
        if position in catalogue.findings:
            parts += [finding["code"] for finding in catalogue.findings[position]]
        if label:
            parts += [label.outcome, label.note, *(phase.name for phase in label.phases)]
        return "\n".join(parts).casefold()

    def _counts(self, position: int) -> tuple[int, int]:
        """Errors and warnings. An episode that does not open has an error before it is checked."""
        findings = self._catalogue.findings.get(position, ())
        errors = sum(finding["severity"] == "error" for finding in findings) if findings else 0
        return errors or int(self._catalogue.summaries[position].problem is not None), len(findings) - errors
