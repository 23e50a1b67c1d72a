"""What is known of every episode. It starts with the ids, and the rest fills in while the page is in use."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from potato_core import Dataset, EpisodeNotFoundError
from potato_core.plugins import Summary, match_episode
from potato_core.plugins.opened import stored_readers
from potato_viewer.replies import explained
from potato_viewer.survey import BackgroundScan

_FIRST_BLOCK, _LARGEST_BLOCK = 64, 8192
# A survey reads much of a dataset. For a large one in a bucket that costs money, so it waits to be asked for.
_MOST_SURVEYED_REMOTELY = 500


class Catalogue:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self.ids = dataset.reader.episode_ids()
        self.summaries = [Summary()] * len(self.ids)
        splits = dataset.reader.splits()
        self.split_names = list(splits)
        self.splits: list[tuple[str, ...]] = [()] * len(self.ids)
        for name, positions in splits.items():
            alone = (name,)
            for position in positions:
                self.splits[position] += alone
        #: By position, with those about the whole dataset under None.
        self.findings: dict[int | None, list[dict[str, Any]]] = {}
        #: Goes up whenever any of the above changes.
        self.revision = 0
        #: `state` is `working`, `waiting` (to be asked), `done` or `failed`.
        self.status = {"state": "working", "text": "Listing episodes"}
        self._survey = BackgroundScan(dataset)
        self._is_asked = threading.Event()
        self._is_closed = False
        self._thread = threading.Thread(target=self._fill, name="viewer catalogue", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def survey(self) -> None:
        """Ask for the scan and the checks."""
        if self.status["state"] == "waiting":
            self.status = {"state": "working", "text": "Checking"}
        self._is_asked.set()

    def close(self) -> None:
        self._is_closed = True
        self._is_asked.set()
        self._survey.stop()

    def position_of(self, key: str | None) -> int:
        if not self.ids:
            raise EpisodeNotFoundError("the dataset has no episodes.")
        if key is None:
            return 0
        return self._positions[key] if key in self._positions else match_episode(key, self.ids)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {episode_id: position for position, episode_id in enumerate(self.ids)}

    def _fill(self) -> None:
        try:
            self._list()
            is_local = all(opened.source.is_local for opened in stored_readers(self._dataset.reader))
            if not is_local and len(self.ids) > _MOST_SURVEYED_REMOTELY and not self._is_asked.is_set():
                self.status = {"state": "waiting", "text": "Not checked, as that reads from the store"}
                self._is_asked.wait()
            if not self._is_closed:
                self._take_survey()
        except Exception as error:
            self.status = {"state": "failed", "text": f"Not checked: {explained(error)}"}

    def _list(self) -> None:
        start, size = 0, _FIRST_BLOCK
        while start < len(self.ids) and not self._is_closed:
            block = range(start, min(start + size, len(self.ids)))
            self._learn(block, list(self._dataset.reader.summaries(block, False)))
            start, size = block.stop, min(2 * size, _LARGEST_BLOCK)

    def _take_survey(self) -> None:
        self.status = {"state": "working", "text": "Checking"}
        unknown = [position for position, one in enumerate(self.summaries) if None in one[:2] and not one.problem]
        for kind, content in self._survey.run(unknown):
            if kind == "progress":
                self.status = {"state": "working", "text": content}
            elif kind == "summaries":
                self._learn(*content)
            else:
                self._file(content)

    def _learn(self, positions: Sequence[int], summaries: Sequence[Summary]) -> None:
        for position, summary in zip(positions, summaries, strict=True):
            self.summaries[position] = summary
        self.revision += 1

    def _file(self, findings: list[dict[str, Any]]) -> None:
        filed: dict[int | None, list[dict[str, Any]]] = {}
        for finding in findings:
            filed.setdefault(self._positions.get(finding["episode"]), []).append(finding)
        self.findings = filed
        self.revision += 1
        errors = sum(finding["severity"] == "error" for finding in findings)
        counts = {"error": errors, "warning": len(findings) - errors}
        said = [f"{count:,} {kind}{'s' * (count > 1)}" for kind, count in counts.items() if count]
        self.status = {"state": "done", "text": f"Checked: {', '.join(said) or 'nothing found'}"}
