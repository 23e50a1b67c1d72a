"""From a request to a plan, or to a refusal, before any byte is written."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_args

import numpy as np

from potato_core.engines import Engine
from potato_core.labels import rejections
from potato_core.model.conventions import unshared_settings
from potato_core.model.episode import Episode, FpsSource, is_assumed
from potato_core.model.errors import IncompatibleError
from potato_core.model.indexing import Indices
from potato_core.model.naming import list_names, similar_texts
from potato_core.model.reader import Reader
from potato_core.model.schema import Schema
from potato_core.model.splits import covering_splits
from potato_core.ops.export.plan.arrange import Arranged, Drops, Layout, lay_out
from potato_core.ops.export.plan.compatibility import Gate, Obstacle, in_robot_types, refuse
from potato_core.ops.export.plan.inspect import Inspection, inspect
from potato_core.ops.export.plan.notes import remarks
from potato_core.ops.export.plan.usable import LeftOut, Sieve, outside_usable_masks, reason_of, refusal
from potato_core.ops.export.request import ExportRequest
from potato_core.ops.export.slices import with_true_slices
from potato_core.plugins.checking import Finding
from potato_core.plugins.opened import stored_readers
from potato_core.plugins.writing import Plan, Survey, VideoFacts
from potato_core.transforms.fields.with_task import WithTask
from potato_core.transforms.tracing import has_several_sources


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    survey: Survey
    layouts: Sequence[Layout]
    layout_of: Indices
    left_out: Sequence[LeftOut]
    assumptions: Sequence[str]
    losses: Sequence[str]
    notes: Sequence[str]


def prepare(request: ExportRequest, engine: Engine, decodes_pictures: bool = False) -> Prepared:
    """`decodes_pictures` makes `only_usable` look for damage that only decoding shows."""
    writer = request.target.writer
    sieve, seen = _sift(request, engine, decodes_pictures)
    reader, tasks, notes = _settle_tasks(sieve.reader, seen.tasks, request.fold_tasks)
    metadata = {**reader.metadata(), **({"robot_type": request.robot_type} if request.robot_type else {})}

    places = {id(variant): variant for variant in seen.variants}
    numbers = {key: number for number, key in enumerate(places)}
    layout_of = np.array([numbers[id(variant)] for variant in seen.variants], dtype=np.int64)
    drops: Drops = "all" if request.common else "index" if request.needs_uniformity else "none"
    layouts = lay_out(list(places.values()), writer, metadata, drops)
    gate = Gate(layouts, partial(_holders, reader, layout_of))
    refuse(list(_obstacles(request, reader, gate)))
    components = gate.shared_components() if request.needs_uniformity else {}
    metadata, lost_slices = with_true_slices(metadata, reader, layouts[0])
    arranged = Arranged(reader, layouts, layout_of, components)

    needs_verdicts = writer.records_verdicts and not request.only_usable
    errors = _errors(reader, engine) if needs_verdicts else {}
    joins_sources = request.command == "merge" or has_several_sources(reader)
    survey = Survey(
        reader=arranged,
        name=request.out.name,
        schema=_with_components(layouts[0], components),
        fps=layouts[0].fps,
        fps_source=max((source for _, source in seen.rates), key=get_args(FpsSource).index),
        lengths=np.array(seen.lengths, dtype=np.int64),
        tasks=tasks,
        encodings=_encodings(layouts),
        copyable=_copyable(seen, layouts, layout_of),
        splits=covering_splits(reader.splits(), len(reader)) if joins_sources else reader.splits(),
        metadata=metadata,
        errors={position: sorted({one.code for one in findings}) for position, findings in errors.items()},
    )
    plan = writer.plan(survey, request.writer_options)
    notes += [*gate.convention_notes(), *_unshared_settings(metadata)]
    if len(rates := sorted({layout.fps for layout in layouts})) > 1:
        notes.append(f"Each episode keeps its own rate: {list_names([f'{rate:g}' for rate in rates])} fps.")
    if request.verify_with and type(plan).try_consumer is Plan.try_consumer:
        notes.append(f"--verify-with has no effect: the {writer.name} writer has no consumer to run.")
    dropped = list(dict.fromkeys(name for layout in layouts for name in layout.dropped))
    losses = [f"{list_names(dropped, 100)}: left out, since not every episode has them."] if dropped else []
    assumptions = list(dict.fromkeys(_assumptions(seen, _sample(arranged, layouts, layout_of), components)))
    return Prepared(
        plan,
        survey,
        layouts,
        layout_of,
        sieve.left_out,
        assumptions,
        [*losses, *lost_slices, *plan.losses],
        [*remarks(reader, engine), *notes, *plan.notes],
    )


def _sift(request: ExportRequest, engine: Engine, decodes_pictures: bool) -> tuple[Sieve, Inspection]:
    sieve = Sieve(request.reader)
    if len(sieve.reader) == 0:
        raise IncompatibleError("there are no episodes to write. Check the sources and the options that select.")
    if request.only_usable:
        sieve.leave_out(rejections(sieve.reader))
        sieve.leave_out(dict.fromkeys(outside_usable_masks(sieve.reader), "it is not in its source's usable mask."))
        errors = _errors(sieve.reader, engine, deep=decodes_pictures)
        sieve.leave_out({position: reason_of(first) for position, (first, *_) in errors.items()})
    seen = inspect(sieve.reader, engine, request.target.writer.is_uniform)
    if seen.problems and not request.only_usable:
        raise refusal(sieve.reader, seen.problems)
    sieve.leave_out({position: str(error) for position, error in seen.problems.items()})
    return sieve, seen


def _errors(reader: Reader, engine: Engine, deep: bool = False) -> Mapping[int, Sequence[Finding]]:
    # Most exports check nothing, and a short merge would notice the import.
    from potato_core.ops.check import episode_errors

    return episode_errors(reader, engine, deep=deep)


def _settle_tasks(reader: Reader, tasks: Counter[str], fold: bool) -> tuple[Reader, Mapping[str, int], list[str]]:
    groups = similar_texts(tasks)
    if not fold or not groups:
        advice = "differ only in case, spacing or end punctuation. --fold-tasks joins them."
        return reader, tasks, [f"The tasks {list_names([*map(repr, group)])} {advice}" for group in groups]
    commonest = {text: max(group, key=tasks.__getitem__) for group in groups for text in group}
    folded: Counter[str] = Counter()
    for text, count in tasks.items():
        folded[commonest.get(text, text)] += count
    changed = {old: new for old, new in commonest.items() if old != new}
    return (
        WithTask(reader, changed, checks=False),
        folded,
        [f"The task {old!r} becomes {new!r}." for old, new in changed.items()],
    )


def _obstacles(request: ExportRequest, reader: Reader, gate: Gate) -> Iterator[Obstacle]:
    is_merge = request.command == "merge"
    if is_merge and not request.robot_type:
        yield from in_robot_types({one.source.url: one.metadata().get("robot_type") for one in stored_readers(reader)})
    if request.needs_uniformity:
        yield from gate.in_fields()
    if is_merge and "codec" not in request.writer_options:
        yield from gate.in_videos()
    # Conventions are attributes of the whole dataset, so no writer can keep them apart.
    yield from gate.in_conventions(request.allow_mixed)


def _unshared_settings(metadata: Mapping[str, Any]) -> Iterator[str]:
    if paths := unshared_settings(metadata):
        yield f"The sources differ in {list_names(paths, 8)}. The output lists those under by_source."


def _holders(reader: Reader, layout_of: Indices) -> list[list[str]]:
    """For each layout, the sources that have it, with the episodes where only some do."""
    episodes: dict[str, dict[int, list[str]]] = {}
    for position, layout in enumerate(layout_of.tolist()):
        origin = reader.origin(position)
        episodes.setdefault(origin.url or "episodes in memory", {}).setdefault(layout, []).append(origin.episode_id)
    holders: list[list[str]] = [[] for _ in range(int(layout_of.max()) + 1)]
    for url, by_layout in episodes.items():
        for layout, ids in by_layout.items():
            holders[layout].append(url if len(by_layout) == 1 else f"{url} ({list_names(ids, 3)})")
    return holders


def _encodings(layouts: Sequence[Layout]) -> dict[str, frozenset[VideoFacts | str]]:
    found = defaultdict(set)
    for layout in layouts:
        for name, encoding in layout.encodings.items():
            found[name].add(encoding)
    return {name: frozenset(encodings) for name, encodings in found.items()}


def _with_components(layout: Layout, components: Mapping[str, Any]) -> Schema:
    signals = [replace(info, names=components.get(info.name, info.names)) for info in layout.schema.signals]
    return Schema(tuple(signals), layout.schema.streams)


def _copyable(seen: Inspection, layouts: Sequence[Layout], layout_of: Indices) -> dict[str, frozenset[int]]:
    positions: dict[str, list[int]] = {name: [] for layout in layouts for name in layout.encodings}
    for position, (names, layout) in enumerate(zip(seen.copyable, layout_of.tolist(), strict=True)):
        for name in layouts[layout].names.keys() & names:
            positions[layouts[layout].names[name]].append(position)
    return {name: frozenset(found) for name, found in positions.items()}


def _sample(arranged: Reader, layouts: Sequence[Layout], layout_of: Indices) -> Iterator[Episode]:
    """An episode for each set of fields. Where rates are measured, there can be a layout for every episode."""
    firsts: dict[Schema, int] = {}
    for layout, first in zip(layouts, np.unique(layout_of, return_index=True)[1].tolist(), strict=True):
        firsts.setdefault(layout.schema, first)
    return map(arranged.episode, firsts.values())


def _assumptions(seen: Inspection, sample: Iterable[Episode], components: Mapping[str, Any]) -> Iterator[str]:
    for fps, source in sorted(seen.rates):
        if is_assumed(source):
            basis = "a published figure" if source == "published" else "a default"
            yield f"The frame rate, {fps:g} fps, is {basis}: the source states none. --source-fps gives one."
    for name, stream in (named for episode in sample for named in episode.streams.items()):
        if stream.metadata.get("channel_order_is_assumed"):
            order = str(stream.metadata.get("source_channel_order")).upper()
            yield f"The stored pictures of {name} are taken to be {order}. If red shows as blue, use --swap-channels."
    for name in components:
        yield f"{name} has no component names in some episodes, and takes those of the others."
