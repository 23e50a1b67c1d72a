"""The ids, lengths and fingerprints of a stored dataset's episodes, read on demand and cached."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from potato_core.model.errors import UNUSABLE
from potato_core.model.fingerprint import Fingerprint
from potato_core.model.naming import natural_key
from potato_core.model.runtime.progress import progress
from potato_core.plugins.opened import OpenedReader
from potato_core.storage.concurrency import concurrently

# Limits on how many episodes a speculative search may read (locally, remotely) or decode.
_MAX_LOCAL, _MAX_REMOTE, _MAX_DECODED = 1000, 16, 64


class StoredEpisodes:
    def __init__(self, opened: OpenedReader) -> None:
        self.url = opened.source.url
        self.is_local = opened.source.is_local
        self._reader = opened
        self._search_limit = _MAX_LOCAL if opened.source.is_local else _MAX_REMOTE
        self._fingerprints: dict[int, Fingerprint | None] = {}
        self._lengths: dict[int, int | None] = {}
        self._by_length: dict[bool, dict[int | None, list[int]]] = {}

    @cached_property
    def ids(self) -> Sequence[str]:
        return self._reader.episode_ids()

    @cached_property
    def positions(self) -> Mapping[str, int]:
        return {episode_id: position for position, episode_id in enumerate(self.ids)}

    @cached_property
    def last_id(self) -> tuple[list[str | int], str]:
        """The highest id, as a `natural_key`."""
        return max(map(natural_key, self.ids), default=natural_key(""))

    @property
    def is_small(self) -> bool:
        return len(self.ids) <= self._search_limit

    def fingerprint(self, position: int) -> Fingerprint | None:
        """None for an episode that does not open."""
        if position not in self._fingerprints:
            try:
                self._fingerprints[position] = Fingerprint.of(self._reader.episode(position))
            except UNUSABLE:
                self._fingerprints[position] = None
        return self._fingerprints[position]

    def fingerprints(self, positions: Sequence[int]) -> dict[int, Fingerprint | None]:
        if unread := [position for position in positions if position not in self._fingerprints]:
            step = 1 if self.is_local else _MAX_REMOTE
            with progress("Matching labels", len(unread)) as advance:
                for start in range(0, len(unread), step):
                    advance(len(concurrently(self.fingerprint, unread[start : start + step])))
        return {position: self._fingerprints[position] for position in positions}

    def lengths(self, positions: Sequence[int], scan: bool = True) -> dict[int, int | None]:
        for scans in (False, True)[: 1 + scan]:
            if unknown := [position for position in positions if position not in self._lengths]:
                for position, summary in zip(unknown, self._reader.summaries(unknown, scans), strict=True):
                    if summary.num_frames is not None or summary.problem or scans:
                        self._lengths[position] = summary.num_frames
        return {position: self._lengths.get(position) for position in positions}

    def of_length(self, wanted: Iterable[int], scan: bool = True) -> list[int]:
        return sorted({position for length in set(wanted) for position in self._with_length(length, scan)})

    def duplicates(self, fingerprint: Fingerprint, if_cheap: bool = False) -> list[int]:
        """The episodes with this content. With `if_cheap`, none if the search would be slow."""
        alike = self._with_length(fingerprint.num_frames, scan=self.is_small or not if_cheap)
        if if_cheap and (len(alike) > self._search_limit or len(self._lengths) < len(self.ids)):
            return []
        if fingerprint.images:
            alike = [position for position in alike if self._has_signals_of(fingerprint, position)]
            if if_cheap and len(alike) > _MAX_DECODED:
                return []
        return [position for position, now in self.fingerprints(alike).items() if now and fingerprint.matches(now)]

    def _with_length(self, length: int, scan: bool) -> list[int]:
        scan = scan or len(self._lengths) == len(self.ids)
        if scan not in self._by_length:
            by_length = defaultdict(list)
            for position, one in self.lengths(range(len(self.ids)), scan).items():
                by_length[one].append(position)
            self._by_length[scan] = by_length
        # LeRobot's listed length may be one too high, if a camera lacks the last frame.
        longer = self._by_length[scan].get(length + 1, []) if self._reader.format == "lerobot" else []
        return sorted([*self._by_length[scan].get(length, []), *longer])

    def _has_signals_of(self, fingerprint: Fingerprint, position: int) -> bool:
        """Whether the episode's signals fit the fingerprint. No image is decoded."""
        try:
            episode = self._reader.episode(position)
        except UNUSABLE:
            return False
        return not fingerprint.is_contradicted_by(Fingerprint.of_signals(episode.num_frames, episode.signals.values()))
