"""Checking every episode, and then comparing them with each other."""

import sys
from collections.abc import Callable, Set
from dataclasses import replace
from typing import NamedTuple

from potato_core.engines import Engine, batches_of
from potato_core.model.runtime.heap import release_free_memory
from potato_core.model.runtime.progress import progress
from potato_core.plugins.checking import Finding
from potato_core.review.checks.across_episodes import CrossEpisodeChecks
from potato_core.review.checks.episode import CheckedEpisode, CheckJob, check_episodes
from potato_core.review.rows import Row
from potato_core.storage.caches import trim_caches


class Checked(NamedTuple):
    findings: list[Finding]
    num_frames: int


def check_all(
    job: CheckJob, engine: Engine, on_row: Callable[[int, Row], None] | None = None, chosen: Set[int] | None = None
) -> Checked:
    """Check every episode. With `chosen`, report only those positions, but still compare them with all the others."""
    ids = job.reader.episode_ids()
    findings, across = list[Finding](), CrossEpisodeChecks(ids)
    batches = batches_of(len(ids), least=1, most=64) if job.deep else batches_of(len(ids))
    _shed_memory(job)
    with progress("Checking", len(ids)) as advance:
        for batch, results in zip(batches, engine.map(_check_batch, job, batches), strict=True):
            for position, (found, profile, row) in zip(batch, results, strict=True):
                findings += [_interned(one, ids[position]) for one in found]
                if profile is not None:
                    across.add(position, profile, chosen is None or position in chosen)
                if on_row is not None and row is not None:
                    on_row(position, row)
            advance(len(batch))
    splits = job.reader.splits()
    if chosen is None:
        return Checked([*findings, *across.findings(splits)], across.num_frames)
    findings += across.findings({name: [at for at in some if at in chosen] for name, some in splits.items()})
    named = {None, *(ids[position] for position in chosen)}
    findings = [one for one in findings if one.episode in named]
    return Checked(findings, across.num_frames)


def _check_batch(job: CheckJob, positions: range) -> list[CheckedEpisode]:
    _shed_memory(job)
    return check_episodes(job, positions)


def _shed_memory(job: CheckJob) -> None:
    if trim_caches(len(job.reader)):
        release_free_memory()


def _interned(one: Finding, episode_id: str) -> Finding:
    """The finding with its texts interned, to save memory when every episode has the same one."""
    return replace(one, episode=episode_id, message=sys.intern(one.message), file=one.file and sys.intern(one.file))
