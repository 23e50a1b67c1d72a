"""Putting a whole, checked result in its place. At any moment the output is the old dataset, the new one, or none."""

from typing import NamedTuple

from potato_core.engines import Engine, batches_of
from potato_core.model.progress import progress
from potato_core.ops.export.guarding import files_in, is_vacant, markers
from potato_core.ops.export.workspace import Workspace, read_note, write_note
from potato_core.ops.provenance import provenance_file
from potato_core.storage import Destination
from potato_core.storage.concurrency import concurrently

_CONCURRENT_COPIES = 16
_FEWEST_IN_A_TASK, _MOST_IN_A_TASK = 64, 1000


class _Journal(NamedTuple):
    """Written before the old dataset is touched, so that the next run can finish what a killed one began."""

    key: str
    marker: str | None
    old_files: list[str]
    replaces: bool


def publish(workspace: Workspace, key: str, out: Destination, marker: str | None, engine: Engine) -> None:
    journal = _Journal(key, marker, [] if out.is_local else files_in(out), replaces=not is_vacant(out))
    write_note(workspace.journal, journal._asdict(), durable=True)
    _carry_out(workspace, journal, out, engine)


def was_interrupted(workspace: Workspace, out: Destination) -> bool:
    """Whether a run was killed when the old dataset was gone, and the new one not yet there."""
    note = read_note(workspace.journal)
    # With the result gone from the workspace it was published, and whoever emptied the output did so afterwards.
    if note is None or not workspace.new(note["key"]).source().exists():
        return False
    existing = out.source()
    return is_vacant(out) if out.is_local else not (existing.is_file() or any(map(existing.is_file, markers())))


def settle_interrupted(workspace: Workspace, out: Destination, key: str, engine: Engine) -> bool:
    """Finish or undo a killed run's publishing. Returns whether that has done the job with this key.

    Another job's result is published only where it is all that stands in for a dataset that is gone.
    """
    journal = _Journal(**read_note(workspace.journal))
    if journal.key == key or journal.replaces:
        _carry_out(workspace, journal, out, engine)
        return journal.key == key
    if journal.marker is None:
        provenance_file(out, is_file=True).remove()
    elif not out.is_local:
        _delete(out, workspace.new(journal.key).walk())
    workspace.remove()
    return False


def _carry_out(workspace: Workspace, journal: _Journal, out: Destination, engine: Engine) -> None:
    new = workspace.new(journal.key)
    was_file = out.source().is_file()
    if out.is_local:
        _set_aside(out, workspace.folder / journal.key / "old")
    else:
        _delete(out, journal.old_files)
    if was_file:
        provenance_file(out, is_file=True).remove()
    if journal.marker is None:
        provenance_file(out, is_file=True).copy_from(provenance_file(new, is_file=True).source())
        provenance_file(out, is_file=True).sync()

    if out.is_local:
        new.move_to(out) if journal.marker is None else new.rename_folder(out)
    elif journal.marker is None:
        out.copy_from(new.source())
    else:
        _copy_folder(new, out, journal.marker, engine)
    workspace.remove()


def _set_aside(out: Destination, aside: Destination) -> None:
    if is_vacant(out):
        out.remove_tree()
        return
    # An earlier run of this job may have published, and been killed before it removed what it had set aside.
    aside.remove_tree()
    out.move_to(aside) if out.source().is_file() else out.rename_folder(aside)


def _delete(out: Destination, old_files: list[str]) -> None:
    if out.source().is_file():
        out.remove()
    for marker in set(markers()) & set(old_files):
        (out / marker).remove()
    concurrently(lambda path: (out / path).remove(), old_files, _CONCURRENT_COPIES)


def _copy_folder(new: Destination, out: Destination, marker: str, engine: Engine) -> None:
    paths = [path for path in new.walk() if path != marker]
    tasks = (paths[run.start : run.stop] for run in batches_of(len(paths), _FEWEST_IN_A_TASK, _MOST_IN_A_TASK))
    with progress("Publishing", len(paths), "files") as advance:
        for count in engine.map(_copy, (new, out), tasks):
            advance(count)
    _copy((new, out), [marker])


def _copy(folders: tuple[Destination, Destination], paths: list[str]) -> int:
    new, out = folders
    # Copied, not moved, so that it can be done again.
    concurrently(lambda path: (out / path).copy_from((new / path).source()), paths, _CONCURRENT_COPIES)
    return len(paths)
