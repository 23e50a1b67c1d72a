"""The steps of an export, in order: plan, write the parts, commit, verify and publish."""

import contextlib
import hashlib
import json
import secrets
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from potato_core.engines import Engine
from potato_core.model.errors import (
    DAMAGE,
    AccessDeniedError,
    OutputError,
    PotatoError,
    StoreUnavailableError,
    WorkerError,
)
from potato_core.model.plain import plain
from potato_core.model.reader import require_confirmed_sources
from potato_core.model.runtime.progress import progress
from potato_core.ops.export.plan.field_sets import ArrangedReader
from potato_core.ops.export.plan.prepare import prepare
from potato_core.ops.export.plan.source_files import SourceFiles, list_source_files
from potato_core.ops.export.progress import PartProgress
from potato_core.ops.export.provenance_record import episode_rows, make_record, routes
from potato_core.ops.export.publish.guards import refuse_clashes, refuse_existing, refuse_overlap, replacement
from potato_core.ops.export.publish.old_dataset import OldDataset, record_written_files
from potato_core.ops.export.publish.steps import publish, settle_interrupted, was_interrupted
from potato_core.ops.export.publish.workspace import Workspace, read_state, write_state
from potato_core.ops.export.report import ExportReport
from potato_core.ops.export.request import ExportRequest
from potato_core.ops.export.verify import RejectedOutputError, verify
from potato_core.plugins.provenance import encode_provenance, provenance_file
from potato_core.plugins.writing import Job, Plan
from potato_core.storage import Destination
from potato_core.storage.caches import trim_caches
from potato_core.storage.concurrency import concurrently

# After one of these errors the same command can succeed, so finished parts are worth keeping.
_RESUMABLE_ERRORS = (KeyboardInterrupt, OutputError, StoreUnavailableError, AccessDeniedError, WorkerError)


def run(request: ExportRequest, engine: Engine, announce: Callable[[ExportReport], None]) -> ExportReport:
    workspace = Workspace(request.out)
    refuse_overlap(request.out, request.reader)
    old = OldDataset() if was_interrupted(workspace, request.out) else refuse_existing(request)

    reader, plan, report, files = _plan(request, engine)
    announced = replace(report, notes=[*replacement(request.out, old), *report.notes])
    announce(announced)
    if request.dry_run:
        return announced
    try:
        return _write(request, reader, plan, report, files, old, engine)
    except DAMAGE as error:
        if not request.only_usable:
            error.args = (f"{error} Nothing was written. --only-usable leaves out damaged episodes.",)
            raise
        # Decoding every image twice is expensive, so it is done only once an image has proved to be damaged.
        reader, plan, report, files = _plan(request, engine, decodes_images=True)
        if len(report.left_out) == len(announced.left_out):
            raise
    again = "Writing met a damaged episode, so every image has been checked, and the export starts again."
    announce(replace(report, notes=[again, *report.notes]))
    return _write(request, reader, plan, report, files, old, engine)


def _plan(
    request: ExportRequest, engine: Engine, decodes_images: bool = False
) -> tuple[ArrangedReader, Plan, ExportReport, SourceFiles]:
    """What `prepare` returns, with a report that also names the files that the export leaves behind."""
    require_confirmed_sources(request.reader)
    reader, plan, report = prepare(request, engine, decodes_images)
    files = list_source_files(reader)
    report = replace(report, losses=[*report.losses, *files.losses], notes=[*report.notes, *files.notes])
    return reader, plan, report, files


def _write(
    request: ExportRequest,
    reader: ArrangedReader,
    plan: Plan,
    report: ExportReport,
    files: SourceFiles,
    old: OldDataset,
    engine: Engine,
) -> ExportReport:
    out, marker, workspace = request.out, request.target.writer.marker, Workspace(request.out)
    report = replace(report, written=True)
    record = make_record(request, reader, report, files.fingerprints)
    key = _job_key(record, reader, plan, files.version)
    new = workspace.new(key)
    job = Job(reader, new, workspace.scratch(key), engine.threads_per_task(len(plan.parts)))

    with workspace.lock_file.lock() as lock:
        if was_interrupted(workspace, out) and settle_interrupted(workspace, out, key, engine):
            return replace(report, resumed_parts=len(plan.parts), checks=["checked by the run that was interrupted"])
        old = old if old.own else refuse_existing(request)
        # With an expired login every file looks changed, and days of finished parts would be thrown away.
        if files.refusal and workspace.has_other_work(key):
            raise AccessDeniedError(
                f"{files.refusal} So it is not known whether the parts in {workspace.folder.url} can be resumed from. "
                "Renew the login, or delete that folder to start afresh."
            )
        with _tidying_up(workspace, key, lock.check):
            finished = workspace.begin(key)
            summaries = _write_parts(reader, plan, job, workspace.parts(key), finished, engine)
            lock.check()
            provenance_file(new, is_file=marker is None).write_bytes(encode_provenance(record, episode_rows(reader)))
            plan.commit(job, summaries, engine)
            # An engine may have replaced a killed worker and gone on.
            workspace.remove_drafts()
            record_written_files(new, request.target)
            checks = verify(request, reader, plan, new.source(), engine)
            _sync(new, out)
            lock.check()
            # Hours may have passed, so the output may no longer be the dataset that the user agreed to replace.
            old = refuse_existing(request, old)
            refuse_clashes(request, old, new)
        publish(workspace, key, out, marker, old, engine)
    return replace(report, resumed_parts=len(finished), checks=checks)


def _sync(new: Destination, out: Destination) -> None:
    """Flush the result to the disk, because users delete their sources once the output is there."""
    try:
        new.sync()
    except OutputError as error:
        # The OS reports a lost write only once, so a resumed run would mistake the damaged file for a good one.
        raise RejectedOutputError(f"{out.url} was not published: {error}") from error


def _job_key(record: dict[str, Any], reader: ArrangedReader, plan: Plan, version: str) -> str:
    """A key that is equal for two runs only if they would write the same parts."""
    parts = [(part.start, part.stop) for part in plan.parts]
    # The record lists a source once, although it may come twice with other options or changes.
    uses = [(plain(opened.options), changes) for opened, changes in routes(reader)]
    digest = hashlib.sha256(json.dumps([record, parts, uses, version]).encode())
    for row in episode_rows(reader):
        if row[0] is None:
            # There is no way to tell whether episodes in memory are the same as in an earlier run.
            return secrets.token_hex(8)
        digest.update(ascii(row).encode())
    return digest.hexdigest()[:16]


def _write_parts(
    reader: ArrangedReader, plan: Plan, job: Job, states: Destination, finished: set[int], engine: Engine
) -> list[Any]:
    numbers = sorted(finished)
    kept = dict(zip(numbers, concurrently(lambda number: read_state(states / f"{number}.json"), numbers), strict=True))
    summaries = {number: state["summary"] for number, state in kept.items() if state is not None}
    waiting = [number for number in range(len(plan.parts)) if number not in summaries]
    frames = [
        0 if number in summaries else int(reader.lengths[part.start : part.stop].sum())
        for number, part in enumerate(plan.parts)
    ]
    counter = PartProgress(frames, cameras=len(reader.field_sets[0].schema.streams))
    with progress("Writing", sum(frames), "frames") as advance, counter.showing(advance):
        for number, summary in engine.map(_write_part, (plan, job, states, counter), waiting):
            summaries[number] = summary
            counter.finish(number, advance)
    return [summaries[number] for number in range(len(plan.parts))]


def _write_part(shared: tuple[Plan, Job, Destination, PartProgress], number: int) -> tuple[int, Any]:
    plan, job, states, counter = shared
    trim_caches(len(job.reader))
    with counter.counting(number):
        # A resumed run reads the summary from JSON, so a first run must give the commit the same values.
        summary = json.loads(json.dumps(plan.write_part(job, number)))
    write_state(states / f"{number}.json", {"summary": summary})
    return number, summary


@contextlib.contextmanager
def _tidying_up(workspace: Workspace, key: str, check_lock: Callable[[], None]) -> Iterator[None]:
    """After a failure, remove the workspace, or keep its finished parts and say so."""
    try:
        try:
            yield
        except OSError as error:
            if isinstance(error, PotatoError):
                raise
            raise OutputError(f"writing in {workspace.folder.url} failed: {error}. Check the disk.") from error
    except BaseException as error:
        can_resume = isinstance(error, _RESUMABLE_ERRORS) and not isinstance(error, RejectedOutputError)
        # The first error is the one to report. If the lock was lost, the workspace now belongs to another run.
        with contextlib.suppress(PotatoError):
            check_lock()
            if can_resume and workspace.finished(key):
                kept = f"Finished parts are kept in {workspace.folder.url}: the same command resumes from them."
                error.args = (f"{error} {kept}".strip(),)
            else:
                workspace.remove()
        raise
