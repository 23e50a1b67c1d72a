"""Comparing two whole datasets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from potato_core.dataset import Dataset
from potato_core.engines import EngineName, batches_of, start_engine
from potato_core.model.naming import list_names
from potato_core.model.runtime.progress import progress
from potato_core.opening import Location, as_dataset
from potato_core.ops.diff.episodes import DiffJob, DiffTotals, compare_episodes
from potato_core.ops.diff.lineage import find_lineage
from potato_core.ops.diff.pairing import pair_episodes, split_notes
from potato_core.ops.diff.replay import replayed
from potato_core.ops.diff.report import DiffReport


def diff(
    a: Dataset | Location,
    b: Dataset | Location,
    *,
    replay: bool = False,
    workers: int | None = None,
    engine: EngineName = "local",
    **options: Any,
) -> DiffReport:
    """Compare two datasets episode by episode, allowing for the deliberate changes in their provenance records.

    Everything must be exactly equal, except for frames that have been through lossy compression.

    Args:
        a: A dataset, or a URL to open with `options` and with checksums verified.
        b: The dataset to compare it with. Either may have been made from the other.
        replay: First apply the changes that the export recorded, such as `fps` and `flip`, to the source.
        workers: How many processes to use. By default, one for each core.
        engine: Where the work runs.
    """
    a, b = (as_dataset(source, **{"verify": True, **options}) for source in (a, b))
    notes: list[str] = []
    lineage = find_lineage(a, b, notes)
    if replay:
        a, b = replayed(a, b, lineage, notes)
        lineage = find_lineage(a, b, [])
    pairs, mismatch, note = pair_episodes(a, b, lineage)
    notes += [note] if note else []
    for side, history in (("A", lineage.history_a), ("B", lineage.history_b)):
        if views := history.unfollowed():
            advice = "" if replay else " --replay makes the same changes to the source first."
            notes.append(f"{side} was changed on export by {list_names(views)}, which counts as a difference.{advice}")
    notes += split_notes(a, b, pairs)

    job, totals = DiffJob(a.reader, b.reader, lineage.history_a, lineage.history_b, lineage.is_recorded), DiffTotals()
    batches = batches_of(len(pairs), least=1, most=64) if a.schema.streams else batches_of(len(pairs))
    with start_engine(engine, workers, [a.reader, b.reader]) as runner, progress("Comparing", len(pairs)) as advance:
        tasks = (pairs[batch.start : batch.stop] for batch in batches)
        for batch, part in zip(batches, runner.map(compare_episodes, job, tasks), strict=True):
            totals.add(part)
            advance(len(batch))

    whole = [] if mismatch is None else [mismatch]
    kept = [
        replace(one, episode_a=a.episode_ids[first], episode_b=b.episode_ids[second])
        for (first, second), one in totals.kept
    ]
    notes += _sentences(totals.notes)
    count = len(whole) + totals.count
    return DiffReport(a.url, b.url, len(pairs), totals.episodes_differing, count, (*whole, *kept), tuple(notes))


def _sentences(notes: Iterable[tuple[str, str]]) -> Iterator[str]:
    names = defaultdict(list)
    for heading, name in notes:
        names[heading].append(name)
    return (f"{heading}: {list_names(listed)}." for heading, listed in names.items())
