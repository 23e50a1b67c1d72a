"""Decoding a recording's topics into tables. Topics share chunks, so all are read in one pass and then cached."""

import hashlib
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from potato_core.plugins import Array, CorruptDataError, IncompatibleError, MemoryCache, Rows
from potato_mcap import disk_cache
from potato_mcap.cameras.collector import CameraCollector
from potato_mcap.episodes.poses import PoseCollector
from potato_mcap.episodes.selection import TopicChoice, select_topics
from potato_mcap.episodes.signals import SignalCollector
from potato_mcap.message_kinds import CAMERAS, short_type
from potato_mcap.messages.decoder import MISFIT, UnreadableError
from potato_mcap.recording import Recording, Topic, malformed
from potato_mcap.table import ColumnGroup, TopicTable

#: The key of the table of poses. Other tables are keyed by their topics' recorded names.
POSES = "\n poses"
Tables = Mapping[str, TopicTable]

# For a larger remote recording, the fields are learned from a sample of messages. The rest is read on demand.
_WORTH_SAMPLING_BYTES = 8 << 20
_MAX_SIZES, _FEW_MESSAGES = 8, 32
_tables = MemoryCache[Tables]("bag signals", 256 << 20, lambda tables: sum(one.nbytes for one in tables.values()))


def read_tables(recording: Recording, topics: Sequence[Topic], transforms: Sequence[Topic] = ()) -> Tables:
    collectors = {
        topic.original: CameraCollector(recording, topic)
        if short_type(topic.type) in CAMERAS
        else SignalCollector(topic, recording.options.plans)
        for topic in topics
    }
    poses, failed = PoseCollector(recording.url), dict[str, TopicTable]()
    for topic, channel, found in recording.payloads([*topics, *transforms]):
        name = topic.original if topic.original in collectors else POSES
        try:
            if name == POSES:
                poses.add(topic, recording.decoder(channel), found)
            elif name not in failed:
                collectors[name].add(recording.decoder(channel), found)
        except UnreadableError as error:
            failed[name] = TopicTable(unread=str(error))
        except MISFIT as error:
            part = recording.parts[topic.publishers[topic.senders[found.picks[0]]].part]
            failed[name] = TopicTable(problem=str(part.damaged(malformed(topic.original, error))))
    tables = {}
    for name, collector in collectors.items():
        try:
            tables[name] = failed.get(name) or collector.finish()
        except UnreadableError as error:
            tables[name] = TopicTable(unread=str(error))
        except MISFIT as error:
            tables[name] = TopicTable(problem=str(recording.parts[0].damaged(malformed(name, error))))
    if transforms:
        tables[POSES] = failed.get(POSES) or poses.finish(recording.options.poses)
    return tables


def whole_tables(recording: Recording) -> Tables:
    return _tables.get(_key(recording), lambda: _from_disk(recording) or _read_all(recording))


def known_tables(recording: Recording, selection: TopicChoice) -> Tables:
    """Tables with every column's name and shape. A topic's table may hold only a sample of its messages."""
    options = recording.options
    if options.poses and not selection.transforms:
        raise IncompatibleError(f"{recording.url} has no transforms, which the option poses needs. Leave it out.")
    is_worth_sampling = (
        not recording.parts[0].is_local and sum(part.size for part in recording.parts) > _WORTH_SAMPLING_BYTES
    )
    if not is_worth_sampling or options.scan or options.poses or options.cut or options.clock != "log":
        return whole_tables(recording)
    if (tables := _tables.peek(_key(recording))) is not None:
        return tables
    key = "sample", _key(recording)
    return _tables.get(key, lambda: _from_disk(recording) or _sampled(recording, selection) or {}) or whole_tables(
        recording
    )


def _key(recording: Recording) -> Hashable:
    return recording.key, recording.options._replace(clock="log", max_skew=1.0, scan=False)


def _kind(recording: Recording) -> str:
    return f"tables {hashlib.sha256(ascii(_key(recording)).encode()).hexdigest()}"


def _from_disk(recording: Recording) -> Tables | None:
    kept = disk_cache.load(recording.parts[0], _kind(recording))
    return kept and {name: TopicTable.from_lists(*table) for name, table in kept.items()}


def _read_all(recording: Recording) -> Tables:
    selection, cut = select_topics(recording), recording.options.cut
    topics = [*selection.signals, *selection.cameras, *selection.tasks, *selection.documents]
    topics += [recording.topic(cut.topic, cut.how)] if cut and cut.topic else []
    topics = [topic for topic in {one.original: one for one in topics}.values() if len(topic.places)]
    tables = read_tables(recording, topics, selection.transforms)
    # Cache on disk only if the values are a small part of the file. Otherwise decoding again is faster than compressing
    # them.
    is_worth_caching = sum(part.size for part in recording.parts) > max(
        8 * sum(one.nbytes for one in tables.values()), 1 << 20
    )
    if is_worth_caching or not recording.parts[0].is_local:
        disk_cache.save(recording.parts[0], _kind(recording), tables)
    return tables


def _sampled(recording: Recording, selection: TopicChoice) -> Tables | None:
    """Tables from a few chunks, if those show that each topic's fields never change. None if a full pass is needed."""
    samples = [topic.subset(slice(1)) for topic in selection.cameras]
    for topic in selection.signals:
        firsts = np.unique(topic.places["size"], return_index=True)[1]
        if len(firsts) > _MAX_SIZES and len(topic.places) > _FEW_MESSAGES:
            return None
        chunks = topic.senders.astype(np.int64) << 32 | topic.places["chunk"]
        samples.append(topic.subset(np.flatnonzero(np.isin(chunks, chunks[firsts]))))
    if any(len(topic.places) > _FEW_MESSAGES for topic in (*selection.tasks, *selection.documents)):
        return None
    tables = dict(read_tables(recording, [*samples, *selection.tasks, *selection.documents]))
    for sample in samples:
        table, whole = tables[sample.original], recording.topics[sample.original]
        if len(sample.places) == len(whole.places):
            continue
        is_plain = len(table.groups) == 1 and len(table.groups[0].times["log"]) == len(sample.places)
        is_video = table.camera is not None and table.camera["storage"] == "video"
        if not is_plain or is_video or table.set_aside or (recording.options.plans and "Trajectory" in whole.type):
            return None
        group = table.groups[0]
        tables[sample.original] = table._replace(groups=[group._replace(times={**group.times, "log": whole.times})])
    return tables


def _layout_of(group: ColumnGroup) -> Hashable:
    columns = tuple(
        (name, one.values.shape[1:], one.values.dtype, tuple(one.names or ())) for name, one in group.columns.items()
    )
    return group.name, len(group.times["log"]), columns


class TableRows(Rows):
    """A column of a topic's table, or its times on `clock` if `column` is None. The values are not pickled."""

    def __init__(
        self, recording: Recording, topic: str, group: ColumnGroup, column: str | None, clock: str = "log"
    ) -> None:
        self._recording, self._topic, self._column, self._clock = recording, topic, column, clock
        self._name, self._layout = group.name, _layout_of(group)
        sample = group.times[clock] if column is None else group.columns[column].values
        self._shape, self._dtype = (len(group.times["log"]), *sample.shape[1:]), sample.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    def read(self, start: int, stop: int) -> Array:
        values = self._values()[start:stop]
        values.flags.writeable = False
        return values

    def take(self, indices: Array) -> Array:
        return self._values()[indices]

    def _values(self) -> Array:
        table = whole_tables(self._recording)[self._topic]
        if table.problem:
            raise CorruptDataError(table.problem)
        group = next((group for group in table.groups if group.name == self._name), None)
        if group is None or self._clock not in group.times or _layout_of(group) != self._layout:
            raise IncompatibleError(
                f"{self._topic} in {self._recording.url} changes its names or its layout after the messages that were "
                "sampled. Open it with the option scan=true, which reads every message first."
            )
        return group.times[self._clock] if self._column is None else group.columns[self._column].values
