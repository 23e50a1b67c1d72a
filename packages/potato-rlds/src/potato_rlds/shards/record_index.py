"""Every record of a dataset by its position: split after split, shard after shard."""

from bisect import bisect_right
from itertools import accumulate

from potato_core.plugins import Source
from potato_rlds.metadata.info import DatasetInfo
from potato_rlds.shards.shard import Shard
from potato_rlds.shards.tfrecord import TfRecordShard


class RecordIndex:
    """Built from dataset_info.json alone, so a missing shard does not shift the positions of other records."""

    def __init__(self, root: Source, info: DatasetInfo, verify: bool | None) -> None:
        self._root = root
        self._info = info
        self._verify = verify
        self._latest: tuple[int, Shard] | None = None
        self._shard_starts = [0, *accumulate(length for split in info.splits for length in split.shard_lengths)]
        self._first_shards = [0, *accumulate(len(split.shard_lengths) for split in info.splits)]

    def __len__(self) -> int:
        return self._shard_starts[-1]

    def shards(self) -> list[Shard]:
        return [self.shard(number) for number in range(self._first_shards[-1])]

    def splits(self) -> dict[str, range]:
        starts = [self._shard_starts[number] for number in self._first_shards]
        return {split.name: range(starts[place], starts[place + 1]) for place, split in enumerate(self._info.splits)}

    def find(self, position: int) -> tuple[int, int]:
        """The number of the shard that holds a record, counted over all splits, and the record's index in it."""
        number = bisect_right(self._shard_starts, position) - 1
        return number, position - self._shard_starts[number]

    def shard(self, number: int) -> Shard:
        # Most jobs read the records in order.
        if (latest := self._latest) is None or latest[0] != number:
            latest = self._latest = number, self._new_shard(number)
        return latest[1]

    def _new_shard(self, number: int) -> Shard:
        place = bisect_right(self._first_shards, number) - 1
        split, first_shard = self._info.splits[place], self._first_shards[place]
        source = self._root / self._info.shard_name(split, number - first_shard)
        first = self._shard_starts[number] - self._shard_starts[first_shard]
        arguments = source, split.name, first, split.shard_lengths[number - first_shard], self._verify
        if self._info.file_format == "tfrecord":
            return TfRecordShard(*arguments)
        from potato_rlds.shards.array_record import ArrayRecordShard

        return ArrayRecordShard(*arguments)
