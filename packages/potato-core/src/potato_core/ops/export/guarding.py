"""Refusing an output that would harm what is already there."""

from potato_core.model.errors import OutputError, PotatoError
from potato_core.model.reader import Reader
from potato_core.ops.export.writers import installed_targets
from potato_core.plugins import registry
from potato_core.plugins.detection import rank
from potato_core.plugins.opened import open_reader, opened_readers
from potato_core.storage import Destination, Source


def refuse_overlap(out: Destination, reader: Reader) -> None:
    for opened in opened_readers(reader):
        if out.overlaps(opened.source):
            raise OutputError(
                f"the output {out.url} is the source {opened.source.url}, lies inside it or holds it. "
                "Sources are never changed: choose another --out."
            )


def refuse_existing(out: Destination, overwrite: bool) -> None:
    if is_vacant(out):
        return
    if not is_replaceable(out.source()):
        raise OutputError(
            f"{out.url} exists, and is not a dataset that --overwrite can safely replace. "
            "Choose another --out, or remove it yourself."
        )
    if not overwrite:
        raise OutputError(f"{out.url} already exists. Choose another --out, or replace it with --overwrite.")


def is_vacant(out: Destination) -> bool:
    existing = out.source()
    return not existing.exists() or (existing.is_dir() and not files_in(out))


def files_in(out: Destination) -> list[str]:
    # At the root of a bucket, export's own files have nowhere to stand but inside the output.
    return [path for path in out.walk() if not path.startswith(".potato-")] if out.source().is_dir() else []


def markers() -> list[str]:
    return [target.writer.marker for target in installed_targets() if target.writer.marker]


def is_replaceable(existing: Source) -> bool:
    """Whether `existing` is a dataset and nothing more, which one step can take away."""
    if existing.is_file():
        return _opens(existing)
    if any(existing.is_file(marker) for marker in markers()):
        return _is_claimed(existing)
    # A folder of episodes could hold anything beside them, and on a bucket it would shrink file by file.
    return existing.is_local and _is_claimed(existing) and all(map(_opens, existing.list() or ()))


def _is_claimed(source: Source) -> bool:
    try:
        return rank(source, registry.working())[0].root == source
    except PotatoError:
        return False


def _opens(source: Source) -> bool:
    try:
        opened = open_reader(source, None, {})
    except PotatoError:
        return False
    return opened.source == source and any(target.format == opened.format for target in installed_targets())
