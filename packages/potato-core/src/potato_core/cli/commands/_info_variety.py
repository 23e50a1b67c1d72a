"""How a dataset's episodes differ, so that `info` does not pass the first one off as all of them."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from potato_core.model.episode import Episode
from potato_core.model.errors import UNUSABLE
from potato_core.model.progress import tracked
from potato_core.model.reader import Reader
from potato_core.model.schema import Schema, SignalInfo, StreamInfo
from potato_core.plugins.opened import stored_readers

_MOST_SAMPLED = 16
_MOST_SAMPLED_IN_A_SCAN = 256


class Variety(NamedTuple):
    """`schema` has every field that was seen, as the first episode to have it describes it."""

    schema: Schema
    rates: list[float]
    fields_differ: bool


def find_variety(reader: Reader, first: Schema, scan: bool) -> Variety:
    signals = {signal.name: signal for signal in first.signals}
    streams = {stream.name: stream for stream in first.streams}
    extras = dict.fromkeys(first.extras)
    rates, layouts = set(), set()
    for episode, described in _sample(reader, scan):
        rates.add(episode.fps)
        layouts.add((frozenset((one.name, one.row_shape, one.dtype) for one in described), frozenset(episode.streams)))
        signals |= {signal.name: signal for signal in described if signal.name not in signals}
        streams |= {name: StreamInfo.of(stream) for name, stream in episode.streams.items() if name not in streams}
        extras |= dict.fromkeys(episode.extras)
    schema = Schema(tuple(signals.values()), tuple(streams.values()), tuple(extras))
    return Variety(schema, sorted(rates), len(layouts) > 1)


def _sample(reader: Reader, scan: bool) -> Iterator[tuple[Episode, list[SignalInfo]]]:
    """Readable episodes from the first to the last. One remote source is taken on trust until a scan."""
    if len(reader) < 2 or reader.is_uniform():
        return
    sources = [one.source for one in stored_readers(reader)]
    if not scan and len(sources) == 1 and not sources[0].is_local:
        return
    count = min(len(reader), _MOST_SAMPLED_IN_A_SCAN if scan else _MOST_SAMPLED)
    for place in tracked(range(count), "Comparing episodes"):
        with contextlib.suppress(*UNUSABLE):
            episode = reader.episode(place * (len(reader) - 1) // (count - 1))
            yield episode, list(map(SignalInfo.of, episode.signals.values()))
