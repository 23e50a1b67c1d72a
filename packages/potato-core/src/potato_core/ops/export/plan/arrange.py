"""Putting each variant's fields under the target's names."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

from potato_core.model.compare import Description, Reference
from potato_core.model.episode import Episode
from potato_core.model.indexing import Array, Indices
from potato_core.model.reader import Reader, ReaderView
from potato_core.model.schema import Schema, Summary
from potato_core.model.signal import Role, Signal
from potato_core.ops.export.plan.inspect import Variant
from potato_core.plugins.writing import VideoFacts, Writer
from potato_core.transforms.fields.definitions import Part, described
from potato_core.transforms.fields.join import join_signals
from potato_core.transforms.fields.matching import matched_episode

Drops = Literal["all", "index", "none"]


@dataclass(frozen=True)
class Layout:
    """A variant as it will be written."""

    #: Before its components and phases are matched to the other layouts'.
    unmatched: Description
    description: Description
    encodings: Mapping[str, VideoFacts | str]
    #: The final name of each field that is kept.
    names: Mapping[str, str]
    joins: Mapping[str, tuple[Role, tuple[str, ...]]]
    regenerated: Sequence[str]
    dropped: Sequence[str]

    @property
    def schema(self) -> Schema:
        return self.description.schema

    @property
    def fps(self) -> float:
        return self.description.fps or 0.0

    def source_name(self, name: str) -> str | None:
        """What the source calls a field. None for a joined one."""
        return next((old for old, new in self.names.items() if new == name), None)

    def to_json(self) -> dict[str, Any]:
        return {
            "renamed": {old: new for old, new in self.names.items() if old != new},
            "joined": {name: list(parts) for name, (_, parts) in self.joins.items()},
            "regenerated": list(self.regenerated),
            "dropped": list(self.dropped),
        }


def lay_out(variants: Sequence[Variant], writer: Writer, metadata: Mapping[str, Any], drops: Drops) -> list[Layout]:
    """A layout for each variant. Of the fields that only some variants have, `drops` says which to leave out."""
    layouts = [_lay_out(variant, writer, metadata, ()) for variant in variants]
    if drops == "none" or len(layouts) == 1:
        return _matched(layouts)
    shared = set.intersection(*({*layout.names.values(), *layout.joins} for layout in layouts))
    # A field that all have stays, although it may be the whole state in one variant and a part of it in another.
    everywhere = set.intersection(*(set(layout.names) for layout in layouts))
    for place, variant in enumerate(variants):
        counters = {signal.name for signal in variant.description.schema.signals if signal.role == "index"}
        lone = [old for old, new in layouts[place].names.items() if new not in shared and old not in everywhere]
        if dropped := [name for name in lone if drops == "all" or name in counters]:
            # Laid out again, since a joined vector loses the dropped signals' components.
            layouts[place] = _lay_out(variant, writer, metadata, dropped)
    return _matched(layouts)


def _matched(layouts: list[Layout]) -> list[Layout]:
    reference = Reference(layout.unmatched for layout in layouts)
    return [dataclasses.replace(one, description=reference.matched(one.unmatched)) for one in layouts]


def _lay_out(variant: Variant, writer: Writer, metadata: Mapping[str, Any], dropped: Collection[str]) -> Layout:
    signals = [info for info in variant.description.schema.signals if info.name not in dropped]
    streams = [info for info in variant.description.schema.streams if info.name not in dropped]
    arrangement = writer.arrange(Schema(tuple(signals), tuple(streams)), metadata)
    names = arrangement.names()
    infos = {info.name: info for info in signals}
    joined = [
        described(name, role, [Part(part, "recorded") for part in parts], [infos[part] for part in parts])
        for name, (role, parts) in arrangement.joins.items()
    ]
    kept = [dataclasses.replace(info, name=names[info.name]) for info in signals if info.name in names]
    encodings = zip(variant.description.schema.streams, variant.encodings, strict=True)
    cameras = tuple(dataclasses.replace(info, name=names[info.name]) for info in streams)
    description = dataclasses.replace(variant.description.renamed(names), schema=Schema((*joined, *kept), cameras))
    return Layout(
        description,
        description,
        {names[info.name]: encoding for info, encoding in encodings if info.name in names},
        names,
        dict(arrangement.joins),
        arrangement.regenerated,
        list(dropped),
    )


def _joined(episode: Episode, joins: Mapping[str, tuple[Role, tuple[str, ...]]]) -> list[Signal]:
    return [
        join_signals(name, [episode.signals.exact(part) for part in parts], role)
        for name, (role, parts) in joins.items()
    ]


class Arranged(ReaderView):
    """Each episode in its layout. `components` names a vector's components where only other episodes do."""

    def __init__(
        self, parent: Reader, layouts: Sequence[Layout], layout_of: Indices, components: Mapping[str, tuple[str, ...]]
    ) -> None:
        super().__init__(parent)
        self._layouts = layouts
        self._layout_of = layout_of
        self._components = components
        self._reference = Reference(layout.unmatched for layout in layouts)

    episode_by_key = Reader.episode_by_key

    def episode(self, position: int) -> Episode:
        episode, layout = self.parent.episode(position), self._layouts[self._layout_of[position]]
        signals = {signal.name: signal for signal in _joined(episode, layout.joins)}
        signals |= {layout.names[name]: signal for name, signal in episode.signals.items() if name in layout.names}
        for name, components in self._components.items():
            if name in signals:
                signals[name] = signals[name].replace(names=components)
        streams = {layout.names[name]: stream for name, stream in episode.streams.items() if name in layout.names}
        arranged = episode.replace(signals=signals, streams=streams, num_frames=episode.num_frames)
        return arranged if layout.description == layout.unmatched else matched_episode(arranged, self._reference)

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        return self.parent.summaries(positions, scan)

    def column(self, name: str, positions: Sequence[int]) -> list[Array]:
        arrays = []
        for number, run in groupby(positions, key=self._layout_of.__getitem__):
            layout = self._layouts[number]
            stored = layout.source_name(name)
            if stored is None or layout.description != layout.unmatched:
                arrays += super().column(name, list(run))
            else:
                arrays += self.parent.column(stored, list(run))
        return arrays
