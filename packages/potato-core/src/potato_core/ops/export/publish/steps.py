"""Publishing a complete, verified result. At any moment the output is the old dataset, the new one, or none."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from potato_core.engines import Engine
from potato_core.manifest.locations import DATASET_FILE
from potato_core.model.errors import OutputError, PotatoError
from potato_core.ops.export.plan.inventory import ITSELF
from potato_core.ops.export.publish.in_place import Swap, is_barred, put
from potato_core.ops.export.publish.old_dataset import OldDataset, is_vacant, markers
from potato_core.ops.export.publish.workspace import Workspace, read_state, write_state
from potato_core.plugins.provenance import provenance_file
from potato_core.storage import Destination, Stat

_AS_IT_WAS = " The old dataset is as it was."


class _Journal(NamedTuple):
    """Written before the old dataset is touched, so that the next run can finish what a killed one began."""

    key: str
    marker: str | None
    old_files: Sequence[str]
    replaces: bool
    #: The side files of an old dataset that is one file.
    beside: Sequence[str] = ()
    keeps_files: bool = False
    is_barred: bool = False

    @property
    def is_file_for_file(self) -> bool:
        return self.marker is None and ITSELF in self.old_files

    def is_swap(self, out: Destination) -> bool:
        """Whether publishing goes file by file.

        A single file, or a whole local folder, is replaced in one step instead.
        """
        return not self.is_file_for_file and (self.keeps_files or not out.is_local)


def publish(
    workspace: Workspace, key: str, out: Destination, marker: str | None, old: OldDataset, engine: Engine
) -> None:
    journal = _Journal(key, marker, old.own, bool(old.own), old.beside, bool(old.kept))
    is_reversible = journal.is_swap(out) and journal.replaces
    journal = journal._replace(is_barred=is_reversible and ITSELF not in old.own and DATASET_FILE not in old.kept)
    swap, state = _swap(workspace, journal, out), _AS_IT_WAS if journal.replaces else ""
    try:
        before = swap.save_old(engine) if is_reversible else None
        write_state(workspace.journal, journal._asdict(), durable=True)
        try:
            _carry_out(workspace, journal, out, engine)
        except PotatoError:
            state = _AS_IT_WAS if before is not None and _undone(workspace, swap, before, engine) else ""
            raise
    except PotatoError as error:
        kept = f"The new dataset is complete in {workspace.folder.url}: keep it, and the same command publishes it."
        raise OutputError(f"publishing {out.url} failed: {error}{state} {kept}") from error
    _tidy_up(workspace, journal, out)


def _undone(workspace: Workspace, swap: Swap, before: Mapping[str, Stat | None], engine: Engine) -> bool:
    """Restore the old dataset, and return False if the store fails again. The next run then publishes."""
    try:
        swap.undo(before, engine)
        if swap.marker == ITSELF:
            provenance_file(swap.out, is_file=True).remove()
        workspace.journal.remove()
    except PotatoError:
        return False
    return True


def was_interrupted(workspace: Workspace, out: Destination) -> bool:
    """Whether a run was killed after the old dataset was removed, and before the new one was in place."""
    state = read_state(workspace.journal)
    # If the result has left the workspace, it was published, and someone emptied the output afterwards.
    if state is None or not workspace.new(state["key"]).source().exists():
        return False
    journal, existing = _Journal(**state), out.source()
    if is_vacant(out):
        return True
    if not journal.is_swap(out) or existing.is_file():
        return False
    if journal.is_barred:
        return is_barred(out)
    # One of the user's files may happen to have a marker's name.
    signs = [name for name in markers() if not journal.keeps_files or name in (journal.marker, *journal.old_files)]
    return journal.marker is not None and not any(map(existing.is_file, signs))


def settle_interrupted(workspace: Workspace, out: Destination, key: str, engine: Engine) -> bool:
    """Finish or undo the publishing of a killed run. Returns True if that completed the job with this key.

    Another job's result is published only if that job had already removed the old dataset.
    """
    journal = _Journal(**read_state(workspace.journal))
    if journal.key == key or journal.replaces:
        _carry_out(workspace, journal, out, engine)
        _tidy_up(workspace, journal, out)
        return journal.key == key
    if journal.marker is None:
        provenance_file(out, is_file=True).remove()
    elif not out.is_local:
        _swap(workspace, journal, out).undo({}, engine)
    workspace.remove()
    return False


def _swap(workspace: Workspace, journal: _Journal, out: Destination) -> Swap:
    new, aside = workspace.new(journal.key), workspace.aside(journal.key)
    return Swap(new, out, aside, journal.old_files, journal.marker or ITSELF, journal.is_barred)


def _carry_out(workspace: Workspace, journal: _Journal, out: Destination, engine: Engine) -> None:
    new = workspace.new(journal.key)
    if journal.is_file_for_file:
        _replace_file(new, out)
        return
    if journal.marker is None:
        put(provenance_file(new, is_file=True), provenance_file(out, is_file=True))
        provenance_file(out, is_file=True).sync()
    if journal.is_swap(out):
        _swap(workspace, journal, out).carry_out(engine)
        return
    _set_aside(out, workspace.aside(journal.key))
    new.move_to(out) if journal.marker is None else new.rename_folder(out)


def _tidy_up(workspace: Workspace, journal: _Journal, out: Destination) -> None:
    for name in journal.beside:
        if journal.marker is not None or name != provenance_file(out, is_file=True).name:
            (out.parent / name).remove()
    workspace.remove()


def _replace_file(new: Destination, out: Destination) -> None:
    """Replace a single-file dataset, so that neither version is ever beside the other's provenance record."""
    record = provenance_file(out, is_file=True)
    old_record = record.source().read_bytes() if record.source().is_file() else None
    before = out.source().stat()
    record.remove()
    try:
        put(new, out)
    except PotatoError:
        with contextlib.suppress(PotatoError):
            if old_record is not None and out.source().stat() == before:
                record.write_bytes(old_record)
        raise
    put(provenance_file(new, is_file=True), record)
    out.sync()


def _set_aside(out: Destination, aside: Destination) -> None:
    if is_vacant(out):
        out.remove_tree()
        return
    # An earlier run of this job may have published, and been killed before it removed what it had set aside.
    aside.remove_tree()
    out.move_to(aside) if out.source().is_file() else out.rename_folder(aside)
