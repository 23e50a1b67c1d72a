"""Carrying out a request, all or nothing."""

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
from potato_core.model.progress import progress
from potato_core.ops.export.plan.prepare import Prepared, prepare
from potato_core.ops.export.plan.source_files import SourceFiles, survey_files
from potato_core.ops.export.progress import Meter
from potato_core.ops.export.provenance_record import make_record, routes
from potato_core.ops.export.publish.guards import refuse_clashes, refuse_existing, refuse_overlap, replacement
from potato_core.ops.export.publish.old_dataset import OldDataset, note_written_files
from potato_core.ops.export.publish.steps import publish, settle_interrupted, was_interrupted
from potato_core.ops.export.publish.workspace import Workspace, read_note, write_note
from potato_core.ops.export.report import ExportReport
from potato_core.ops.export.request import ExportRequest
from potato_core.ops.export.verify import RejectedOutputError, verify
from potato_core.ops.provenance import encode_provenance, provenance_file
from potato_core.plugins.writing import Job, Plan
from potato_core.storage import Destination
from potato_core.storage.concurrency import concurrently

# After these the same command can succeed, so finished parts are worth keeping.
_PASSING_TROUBLES = (KeyboardInterrupt, OutputError, StoreUnavailableError, AccessDeniedError, WorkerError)


def run(request: ExportRequest, engine: Engine, announce: Callable[[ExportReport], None]) -> ExportReport:
    workspace = Workspace(request.out)
    refuse_overlap(request.out, request.reader)
    old = OldDataset() if was_interrupted(workspace, request.out) else refuse_existing(request)

    prepared, files = _with_files(prepare(request, engine))
    planned = ExportReport.of(request, prepared)
    planned = replace(planned, notes=[*replacement(request.out, old), *planned.notes])
    announce(planned)
    if request.dry_run:
        return planned
    try:
        return _write(request, prepared, files, old, engine)
    except DAMAGE as error:
        if not request.only_usable:
            error.args = (f"{error} Nothing was written. --only-usable leaves out damaged episodes.",)
            raise
        # Decoding everything twice is too dear to do unless a picture has proved to be damaged.
        stricter, files = _with_files(prepare(request, engine, decodes_pictures=True))
        if len(stricter.left_out) == len(prepared.left_out):
            raise
    planned = ExportReport.of(request, stricter)
    again = "Writing met a damaged episode, so every picture has been checked, and the export starts again."
    announce(replace(planned, notes=[again, *planned.notes]))
    return _write(request, stricter, files, old, engine)


def _with_files(prepared: Prepared) -> tuple[Prepared, SourceFiles]:
    """The plan, now naming the files that it leaves behind."""
    files = survey_files(prepared.survey.reader)
    return replace(prepared, losses=[*prepared.losses, *files.losses], notes=[*prepared.notes, *files.notes]), files


def _write(
    request: ExportRequest, prepared: Prepared, files: SourceFiles, old: OldDataset, engine: Engine
) -> ExportReport:
    out, plan, marker, workspace = request.out, prepared.plan, request.target.writer.marker, Workspace(request.out)
    report = replace(ExportReport.of(request, prepared), written=True)
    record = make_record(request, prepared)
    key = _job_key(record, prepared, files.version)
    new = workspace.new(key)
    job = Job(prepared.survey.reader, new, workspace.scratch(key), engine.threads_per_task(len(plan.parts)))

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
            summaries = _write_parts(prepared, job, workspace.parts(key), finished, engine)
            lock.check()
            provenance_file(new, is_file=marker is None).write_bytes(encode_provenance(record))
            plan.commit(job, summaries, engine)
            # An engine may have replaced a killed worker and gone on.
            workspace.remove_drafts()
            note_written_files(new, request.target)
            checks = verify(request, prepared, new.source(), engine)
            _sync(new, out)
            lock.check()
            # Hours may have passed, and what stands there now may not be what was agreed to be replaced.
            old = refuse_existing(request, old)
            refuse_clashes(request, old, new)
        publish(workspace, key, out, marker, old, engine)
    return replace(report, resumed_parts=len(finished), checks=checks)


def _sync(new: Destination, out: Destination) -> None:
    """Users delete their sources once the output is there, so it must not be only in memory."""
    try:
        new.sync()
    except OutputError as error:
        # The system reports a lost write once, so a resumed run would take the file for a sound one.
        raise RejectedOutputError(f"{out.url} was not published: {error}") from error


def _job_key(record: dict[str, Any], prepared: Prepared, version: str) -> str:
    """Equal for two runs only if they would write the same parts."""
    # Nothing tells whether episodes in memory are the ones that an earlier run had.
    if any(source is None for source, *_ in record["episodes"]):
        return secrets.token_hex(8)
    parts = [(part.start, part.stop) for part in prepared.plan.parts]
    # The record lists a source once, although it may come twice with other options or changes.
    uses = [(plain(opened.options), changes) for opened, changes in routes(prepared.survey.reader)]
    return hashlib.sha256(json.dumps([record, parts, uses, version]).encode()).hexdigest()[:16]


def _write_parts(prepared: Prepared, job: Job, notes: Destination, finished: set[int], engine: Engine) -> list[Any]:
    plan, lengths = prepared.plan, prepared.survey.lengths
    numbers = sorted(finished)
    kept = dict(zip(numbers, concurrently(lambda number: read_note(notes / f"{number}.json"), numbers), strict=True))
    summaries = {number: note["summary"] for number, note in kept.items() if note is not None}
    waiting = [number for number in range(len(plan.parts)) if number not in summaries]
    frames = [
        0 if number in summaries else int(lengths[part.start : part.stop].sum())
        for number, part in enumerate(plan.parts)
    ]
    meter = Meter(frames, cameras=len(prepared.survey.schema.streams))
    with progress("Writing", sum(frames), "frames") as advance, meter.showing(advance):
        for number, summary in engine.map(_write_part, (plan, job, notes, meter), waiting):
            summaries[number] = summary
            meter.finish(number, advance)
    return [summaries[number] for number in range(len(plan.parts))]


def _write_part(shared: tuple[Plan, Job, Destination, Meter], number: int) -> tuple[int, Any]:
    plan, job, notes, meter = shared
    with meter.counting(number):
        # Through JSON now, so that a commit sees the same values with or without a resume.
        summary = json.loads(json.dumps(plan.write_part(job, number)))
    write_note(notes / f"{number}.json", {"summary": summary})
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
        can_resume = isinstance(error, _PASSING_TROUBLES) and not isinstance(error, RejectedOutputError)
        # The first error is the one to report, and a workspace whose lock was lost is another run's.
        with contextlib.suppress(PotatoError):
            check_lock()
            if can_resume and workspace.finished(key):
                kept = f"Finished parts are kept in {workspace.folder.url}: the same command resumes from them."
                error.args = (f"{error} {kept}".strip(),)
            else:
                workspace.remove()
        raise
