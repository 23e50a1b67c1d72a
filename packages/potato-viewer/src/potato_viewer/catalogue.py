"""Every episode's id, summary, splits and findings. A thread fills in the slow ones while the page is in use."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from potato_core import Dataset, EpisodeNotFoundError
from potato_core.model.naming import match_episode
from potato_core.plugins import Summary
from potato_core.plugins.opened import stored_readers
from potato_viewer.background_scan import BackgroundScan
from potato_viewer.responses import safe_message

_FIRST_BLOCK, _LARGEST_BLOCK = 64, 8192
# A scan reads much of a dataset, which costs money in a bucket. For a large one it waits until the user asks.
_MOST_SCANNED_REMOTELY = 500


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
        self._scan = BackgroundScan(dataset)
        self._scan_requested = threading.Event()
        self._is_closed = False
        self._thread = threading.Thread(target=self._fill, name="viewer catalogue", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def request_scan(self) -> None:
        if self.status["state"] == "waiting":
            self.status = {"state": "working", "text": "Checking"}
        self._scan_requested.set()

    def close(self) -> None:
        self._is_closed = True
        self._scan_requested.set()
        self._scan.stop()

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
            self._list_episodes()
            is_local = all(opened.source.is_local for opened in stored_readers(self._dataset.reader))
            if not is_local and len(self.ids) > _MOST_SCANNED_REMOTELY and not self._scan_requested.is_set():
                self.status = {"state": "waiting", "text": "Not checked, as that reads from the store"}
                self._scan_requested.wait()
            if not self._is_closed:
                self._run_scan()
        except Exception as error:
            self.status = {"state": "failed", "text": f"Not checked: {safe_message(error)}"}

    def _list_episodes(self) -> None:
        start, size = 0, _FIRST_BLOCK
        while start < len(self.ids) and not self._is_closed:
            block = range(start, min(start + size, len(self.ids)))
            self._set_summaries(block, list(self._dataset.reader.summaries(block, False)))
            start, size = block.stop, min(2 * size, _LARGEST_BLOCK)

    def _run_scan(self) -> None:
        self.status = {"state": "working", "text": "Checking"}
        unknown = [position for position, one in enumerate(self.summaries) if None in one[:2] and not one.problem]
        for kind, content in self._scan.run(unknown):
            if kind == "progress":
                self.status = {"state": "working", "text": content}
            elif kind == "summaries":
                self._set_summaries(*content)
            else:
                self._set_findings(content)

    def _set_summaries(self, positions: Sequence[int], summaries: Sequence[Summary]) -> None:
        for position, summary in zip(positions, summaries, strict=True):
            self.summaries[position] = summary
        self.revision += 1

    def _set_findings(self, findings: list[dict[str, Any]]) -> None:
        by_position: dict[int | None, list[dict[str, Any]]] = {}
        for finding in findings:
            by_position.setdefault(self._positions.get(finding["episode"]), []).append(finding)
        self.findings = by_position
        self.revision += 1
        errors = sum(finding["severity"] == "error" for finding in findings)
        counts = {"error": errors, "warning": len(findings) - errors}
        phrases = [f"{count:,} {kind}{'s' * (count > 1)}" for kind, count in counts.items() if count]
        self.status = {"state": "done", "text": f"Checked: {', '.join(phrases) or 'nothing found'}"}
