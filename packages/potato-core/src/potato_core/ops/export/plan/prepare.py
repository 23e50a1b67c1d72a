"""Building the plan for a request, or raising an error, before anything is written."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np

from potato_core.engines import Engine
from potato_core.labels.view import rejections
from potato_core.model.conventions import unshared_settings
from potato_core.model.episode import Episode, FpsSource, is_assumed
from potato_core.model.errors import IncompatibleError, UnsupportedError
from potato_core.model.indexing import Indices
from potato_core.model.naming import list_names, similar_texts
from potato_core.model.reader import Reader
from potato_core.model.schema import Schema
from potato_core.model.splits import covering_splits
from potato_core.ops.export.plan.alignment import notes_on_topics
from potato_core.ops.export.plan.compatibility import Compatibility, Obstacle, in_robot_types, refuse
from potato_core.ops.export.plan.field_sets import ArrangedReader, Drops, FieldSet, arrange
from potato_core.ops.export.plan.for_trainer import plan_for_trainer
from potato_core.ops.export.plan.given_names import with_given_names
from potato_core.ops.export.plan.modality import with_true_slices
from potato_core.ops.export.plan.notes import notes_on_changes
from potato_core.ops.export.plan.scan import Scan, scan_episodes
from potato_core.ops.export.plan.usable import leave_out, refusal
from potato_core.ops.export.report import ExportReport, LeftOut
from potato_core.ops.export.request import ExportRequest
from potato_core.ops.export.trainers.trainer import TrainingSetup
from potato_core.plugins.opened import stored_readers
from potato_core.plugins.writing import Plan, Survey, VideoFacts
from potato_core.transforms.episodes.held_out import held_out
from potato_core.transforms.episodes.with_task import WithTask
from potato_core.transforms.tracing import has_several_sources


def prepare(
    request: ExportRequest, engine: Engine, decodes_images: bool = False
) -> tuple[ArrangedReader, Plan, ExportReport]:
    """The episodes as they will be written, the writer's plan for them, and what to tell the user.

    With `decodes_images`, `only_usable` also decodes every image to look for damage.
    """
    writer, left_out = request.target.writer, list[LeftOut]()
    reader, scan = _scan_usable(request, engine, decodes_images, left_out)
    reader, tasks, notes = _settle_tasks(reader, scan.tasks, request.fold_tasks)
    metadata = {**reader.metadata(), **({"robot_type": request.robot_type} if request.robot_type else {})}

    drops: Drops = "all" if request.common else "index" if request.needs_uniformity else "none"
    field_sets, field_set_of = (
        arrange(list(scan.field_sets), writer, metadata, drops),
        np.array(scan.field_set_of, np.int64),
    )
    field_sets = with_given_names(field_sets, request)
    compatibility = Compatibility(field_sets, partial(field_set_holders, reader, field_set_of))
    refuse(list(_obstacles(request, reader, compatibility)))
    _require_action(request, reader, field_sets)
    components = compatibility.shared_components() if request.needs_uniformity else {}
    metadata, lost_slices = with_true_slices(metadata, reader, field_sets[0], request.target.format)
    arranged = ArrangedReader(reader, np.array(scan.lengths, np.int64), field_sets, field_set_of, components)
    survey = _survey(request, arranged, scan, tasks, metadata)
    if trainer := request.target.trainer:
        plan, setup = plan_for_trainer(trainer, request, survey, field_sets[0])
    else:
        plan, setup = writer.plan(survey, request.writer_options), TrainingSetup("")

    notes += [*compatibility.convention_notes(), *_unshared_settings(metadata)]
    if len(rates := sorted({field_set.fps for field_set in field_sets})) > 1:
        notes.append(f"Each episode keeps its own rate: {list_names([f'{rate:g}' for rate in rates])} fps.")
    if request.verify_with and type(plan).try_consumer is Plan.try_consumer:
        notes.append(f"--verify-with has no effect: the {writer.name} writer has no consumer to run.")
    dropped = list(dict.fromkeys(name for field_set in field_sets for name in field_set.dropped))
    losses = [f"{list_names(dropped, 100)}: left out, since not every episode has them."] if dropped else []
    report = ExportReport(
        out=request.out.url,
        format=writer.name,
        episodes=len(arranged),
        frames=int(arranged.lengths.sum()),
        fps=field_sets[0].fps,
        tasks=dict(tasks),
        renamed={old: new for field_set in field_sets for old, new in field_set.names.items() if old != new},
        joined={name: list(parts) for field_set in field_sets for name, (_, parts) in field_set.joins.items()},
        streams=dict(plan.treatments),
        lossy=list(plan.lossy),
        assumptions=[*dict.fromkeys(assumptions(scan, arranged)), *setup.assumptions],
        losses=[*losses, *lost_slices, *plan.losses],
        notes=[*notes_on_changes(reader, scan.gaps), *notes_on_topics(scan.topics), *notes, *plan.notes],
        left_out=left_out,
        parts=len(plan.parts),
        config=setup.config,
        command=setup.command,
        topics=scan.topics,
    )
    return arranged, plan, report


def _scan_usable(
    request: ExportRequest, engine: Engine, decodes_images: bool, left_out: list[LeftOut]
) -> tuple[Reader, Scan]:
    """The episodes that will be written, and their scan. The others are added to `left_out`."""
    reader = request.reader
    if len(reader) == 0:
        raise IncompatibleError("there are no episodes to write. Check the sources and the options that select.")
    if (trainer := request.target.trainer) and trainer.ignores_splits:
        reason = f"it is held out, and {trainer.name} would train on it. --split all keeps it."
        reader = leave_out(reader, dict.fromkeys(held_out(reader).tolist(), reason), left_out)
    if request.only_usable:
        # This loads the checks, which most exports do not need.
        from potato_core.review.choosing import outside_usable_masks

        reader = leave_out(reader, rejections(reader), left_out)
        unlisted = dict.fromkeys(outside_usable_masks(reader), "it is not in its source's usable mask.")
        reader = leave_out(reader, unlisted, left_out)
    scan = scan_episodes(reader, request, engine, decodes_images)
    if scan.problems and not request.only_usable:
        raise refusal(reader, scan.problems)
    if unsupported := {at: error for at, error in scan.problems.items() if isinstance(error, UnsupportedError)}:
        raise refusal(reader, unsupported)
    return leave_out(reader, {position: str(error) for position, error in scan.problems.items()}, left_out), scan


def _survey(
    request: ExportRequest, reader: ArrangedReader, scan: Scan, tasks: Mapping[str, int], metadata: Mapping[str, Any]
) -> Survey:
    first, splits = reader.field_sets[0], reader.splits()
    named = reader.components
    signals = (replace(info, names=named[info.name]) if info.name in named else info for info in first.schema.signals)
    joins_sources = request.command == "merge" or has_several_sources(reader)
    return Survey(
        reader=reader,
        name=request.out.name,
        schema=Schema(tuple(signals), first.schema.streams),
        fps=first.fps,
        fps_source=max((source for _, source in scan.rates), key=get_args(FpsSource).index),
        lengths=reader.lengths,
        tasks=tasks,
        encodings=_encodings(reader.field_sets),
        copyable=_copyable(scan, reader.field_sets),
        splits=covering_splits(splits, len(reader)) if joins_sources else splits,
        metadata=metadata,
        errors=scan.error_codes,
        parent_name=request.out.parent.name,
    )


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


def _obstacles(request: ExportRequest, reader: Reader, compatibility: Compatibility) -> Iterator[Obstacle]:
    is_merge = request.command == "merge"
    if is_merge and not request.robot_type:
        yield from in_robot_types({one.source.url: one.metadata().get("robot_type") for one in stored_readers(reader)})
    if request.needs_uniformity:
        yield from compatibility.in_fields()
    if is_merge and "codec" not in request.writer_options:
        yield from compatibility.in_videos()
    # Conventions are attributes of the whole dataset, so no writer can keep them apart.
    yield from compatibility.in_conventions(request.allow_mixed)


def _require_action(request: ExportRequest, reader: Reader, field_sets: Sequence[FieldSet]) -> None:
    """Refuse a source whose reader could not identify the action, unless the user has chosen one."""
    if not request.target.writer.is_uniform or any(info.role == "action" for info in field_sets[0].schema.signals):
        return
    for stored in stored_readers(reader):
        for inferred in stored.parent.inferences():
            if (inferred.part, inferred.found) == ("action", None):
                signals = list_names([info.name for info in stored.schema().signals])
                raise IncompatibleError(
                    f"it is unclear which signal of {stored.source.url} is the action. Choose one with --action, from: "
                    f"{signals}. If it has none, say so with {inferred.option}false."
                )


def _unshared_settings(metadata: Mapping[str, Any]) -> Iterator[str]:
    if paths := unshared_settings(metadata):
        yield f"The sources differ in {list_names(paths, 8)}. The output lists those under by_source."


def field_set_holders(reader: Reader, field_set_of: Indices) -> list[list[str]]:
    """For each field set, the sources that have it, with the episodes' ids if only some of a source's do."""
    episodes: dict[str, dict[int, list[str]]] = {}
    for position, field_set in enumerate(field_set_of.tolist()):
        origin = reader.origin(position)
        episodes.setdefault(origin.url or "episodes in memory", {}).setdefault(field_set, []).append(origin.episode_id)
    holders: list[list[str]] = [[] for _ in range(int(field_set_of.max()) + 1)]
    for url, by_field_set in episodes.items():
        for field_set, ids in by_field_set.items():
            holders[field_set].append(url if len(by_field_set) == 1 else f"{url} ({list_names(ids, 3)})")
    return holders


def _encodings(field_sets: Sequence[FieldSet]) -> dict[str, frozenset[VideoFacts | str]]:
    found = defaultdict(set)
    for field_set in field_sets:
        for name, encoding in field_set.encoding_of.items():
            found[name].add(encoding)
    return {name: frozenset(encodings) for name, encodings in found.items()}


def _copyable(scan: Scan, field_sets: Sequence[FieldSet]) -> dict[str, frozenset[int]]:
    positions: dict[str, list[int]] = {name: [] for field_set in field_sets for name in field_set.encoding_of}
    for position, (names, number) in enumerate(zip(scan.copyable, scan.field_set_of, strict=True)):
        for name in filter(field_sets[number].names.__contains__, names):
            positions[field_sets[number].names[name]].append(position)
    return {name: frozenset(found) for name, found in positions.items()}


def _sample(reader: ArrangedReader) -> Iterator[Episode]:
    """One episode per schema with cameras.

    Not one per field set: with measured rates, each episode may have its own.
    """
    firsts: dict[Schema, int] = {}
    for field_set, first in zip(
        reader.field_sets, np.unique(reader.field_set_of, return_index=True)[1].tolist(), strict=True
    ):
        if field_set.schema.streams:
            firsts.setdefault(field_set.schema, first)
    return map(reader.episode, firsts.values())


def assumptions(scan: Scan, reader: ArrangedReader) -> Iterator[str]:
    for fps, source in sorted(scan.rates):
        if is_assumed(source):
            basis = "a published figure" if source == "published" else "a default"
            yield f"The frame rate, {fps:g} fps, is {basis}: the source states none. --source-fps gives one."
    for name, stream in (named for episode in _sample(reader) for named in episode.streams.items()):
        if stream.metadata.get("channel_order_is_assumed"):
            order = str(stream.metadata.get("source_channel_order")).upper()
            yield f"The stored images of {name} are taken to be {order}. If red shows as blue, use --swap-channels."
    for name in reader.components:
        yield f"{name} has no component names in some episodes, and takes those of the others."
