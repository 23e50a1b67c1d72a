"""Sampling episodes for `info`, so that it can say when they differ from the first."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from potato_core.model.compare import Description, Mismatch, compare
from potato_core.model.episode import Episode
from potato_core.model.errors import UNUSABLE
from potato_core.model.reader import Reader
from potato_core.model.runtime.progress import tracked
from potato_core.model.schema import Schema, SignalInfo, StreamInfo
from potato_core.plugins.opened import stored_readers
from potato_core.transforms.tracing import SourceConventions

_MAX_SAMPLED = 16
_MAX_SAMPLED_IN_A_SCAN = 256


class EpisodeSample(NamedTuple):
    """`schema` has every field that was seen, as described by the first episode that has it."""

    schema: Schema
    rates: list[float]
    #: How the sampled episodes differ in their fields and conventions.
    differences: list[Mismatch]


def sample_episodes(reader: Reader, first: Schema, scan: bool) -> EpisodeSample:
    signals = {signal.name: signal for signal in first.signals}
    streams = {stream.name: stream for stream in first.streams}
    extras = dict.fromkeys(first.extras)
    rates, descriptions = set(), dict[Description, None]()
    for episode, described in _sample(reader, scan):
        rates.add(episode.fps)
        descriptions[described] = None
        signals |= {signal.name: signal for signal in described.schema.signals if signal.name not in signals}
        streams |= {name: StreamInfo.of(stream) for name, stream in episode.streams.items() if name not in streams}
        extras |= dict.fromkeys(episode.extras)
    schema = Schema(tuple(signals.values()), tuple(streams.values()), tuple(extras))
    found = (one for one in compare(list(descriptions)) if one.aspect != "convention" or one.is_conflict)
    return EpisodeSample(schema, sorted(rates), [one for one in found if one.aspect != "role"])


def _sample(reader: Reader, scan: bool) -> Iterator[tuple[Episode, Description]]:
    """Readable episodes, evenly spaced. A single remote source is sampled only with `scan`."""
    if len(reader) < 2 or reader.is_uniform():
        return
    sources = [one.source for one in stored_readers(reader)]
    if not scan and len(sources) == 1 and not sources[0].is_local:
        return
    count = min(len(reader), _MAX_SAMPLED_IN_A_SCAN if scan else _MAX_SAMPLED)
    conventions = SourceConventions(reader)
    for place in tracked(range(count), "Comparing episodes"):
        with contextlib.suppress(*UNUSABLE):
            position = place * (len(reader) - 1) // (count - 1)
            episode = reader.episode(position)
            # Leave out the cameras' sizes, which would need a read of each file.
            cameras = tuple(StreamInfo(name, None, None, unit=one.unit) for name, one in episode.streams.items())
            schema = Schema(tuple(map(SignalInfo.of, episode.signals.values())), cameras)
            yield episode, Description.of(episode, schema, conventions.at(position)).without_rate()
