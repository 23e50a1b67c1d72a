"""Episodes' lengths and instructions, which RLDS stores only in the records. A scan caches them for each shard."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import starmap

from potato_core.plugins import UNUSABLE, MemoryCache, Summary
from potato_rlds.metadata.features import Feature
from potato_rlds.shards.record import Record
from potato_rlds.shards.record_index import RecordIndex
from potato_rlds.shards.scan import by_shard, scan_shards
from potato_rlds.shards.shard import Shard

_INDEX_VERSION = 2

_indexes = MemoryCache[dict[int, Summary]]("rlds summaries", 64 << 20, lambda summaries: 256 + 100 * len(summaries))


class SummaryScanner:
    def __init__(
        self, records: RecordIndex, features: Sequence[Feature], summarise: Callable[[Record], Summary]
    ) -> None:
        self._records = records
        self._summarise = summarise
        self._digest = hashlib.sha256(ascii(features).encode()).hexdigest()

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        places = [self._records.find(position) for position in positions]
        known: dict[int, dict[int, Summary]] = {}
        unknown: dict[int, Sequence[int]] = {}
        for number, indices in by_shard(places).items():
            shard = self._records.shard(number)
            if (saved := self._load(shard)) is not None:
                known[number] = saved
            elif scan:
                # Summaries are cached only for whole shards, so scan all of a shard if at least half is wanted.
                unknown[number] = range(shard.count) if 2 * len(indices) >= shard.count else indices
            elif not shard.source.is_local:
                # Each lookup may cost a request, and if one shard has no index, the others probably have none.
                break
            elif not shard.source.exists():
                known[number] = dict.fromkeys(indices, Summary(problem=str(shard.source.not_found())))
        known.update(scan_shards(self._records, unknown, self._scan, "Scanning episodes"))
        nothing = Summary()
        return (known[number][index] if number in known else nothing for number, index in places)

    def _scan(self, shard: Shard, records: Iterator[Record]) -> dict[int, Summary]:
        found = {}
        for record in records:
            try:
                found[record.index] = self._summarise(record)
            except UNUSABLE as error:
                found[record.index] = Summary(problem=str(error))
        if len(found) == shard.count and not any(summary.problem for summary in found.values()):
            self._save(shard, found)
        return found

    def _kind(self, shard: Shard) -> str:
        # A scan that skipped the checksums must not be reused by one that verifies them.
        return f"rlds-summaries-{_INDEX_VERSION} {self._digest} {shard.count} {shard.verifies_all}"

    def _save(self, shard: Shard, summaries: dict[int, Summary]) -> None:
        texts: dict[tuple[str | None, ...], int] = {}
        rows = [
            (one.num_frames, texts.setdefault((one.instruction, *one.later_instructions), len(texts)))
            for one in summaries.values()
        ]
        shard.source.save_index(self._kind(shard), json.dumps([list(texts), rows]).encode())
        _indexes.put((self._kind(shard), shard.source.key), summaries)

    def _load(self, shard: Shard) -> dict[int, Summary] | None:
        try:
            key = self._kind(shard), shard.source.key
        except UNUSABLE:
            return None
        if (summaries := _indexes.peek(key)) is None and (data := shard.source.load_index(key[0])) is not None:
            texts, rows = json.loads(data)
            said = [(first, None, tuple(later)) for first, *later in texts]
            summary = cache(lambda length, text: Summary(length, *said[text]))
            summaries = dict(enumerate(starmap(summary, rows)))
            _indexes.put(key, summaries)
        return summaries
