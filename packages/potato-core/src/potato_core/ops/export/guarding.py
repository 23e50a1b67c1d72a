"""Refusing an output that would harm what is already there."""

import os
import re

from potato_core.model.errors import OutputError, PotatoError
from potato_core.model.naming import list_names
from potato_core.model.reader import Reader
from potato_core.ops.export.writers import installed_targets
from potato_core.plugins import registry
from potato_core.plugins.detection import rank
from potato_core.plugins.opened import open_reader, opened_readers
from potato_core.plugins.registry import Plugin
from potato_core.storage import Destination, Source

_MOST_EXAMINED = 200


def behind_link(out: Destination) -> Destination:
    """Publishing renames, which would replace a link and leave the place that it names untouched."""
    return Destination(os.path.realpath(out.url)) if out.is_local and os.path.islink(out.url) else out


def refuse_overlap(out: Destination, reader: Reader) -> None:
    for opened in opened_readers(reader):
        if out.overlaps(opened.source):
            raise OutputError(
                f"the output {out.url} is the source {opened.source.url}, lies inside it or holds it. "
                "Sources are never changed: choose another --out."
            )


def refuse_existing(out: Destination, overwrite: bool) -> None:
    if out.is_local and os.path.ismount(out.url):
        raise OutputError(f"{out.url} is a mount point, which cannot be replaced in one step. Name a folder inside it.")
    if is_vacant(out):
        return
    if not is_replaceable(out.source()):
        raise OutputError(
            f"{out.url} exists, and is not a dataset that --overwrite can safely replace. "
            "Choose another --out, or remove it yourself."
        )
    if not overwrite:
        raise OutputError(f"{out.url} already exists. Choose another --out, or replace it with --overwrite.")
    if inner := _datasets_inside(out):
        raise OutputError(
            f"{out.url} also holds {list_names(inner, 4)}, and --overwrite replaces only one dataset. "
            "Move the others out of it, or choose another --out."
        )


def replacement(out: Destination) -> list[str]:
    """For the plan: what `overwrite` will remove."""
    if is_vacant(out):
        return []
    names = list(dict.fromkeys(path.partition("/")[0] for path in files_in(out)))
    return [f"It replaces {out.url}" + (f", and all that is in it: {list_names(names, 12)}." if names else ".")]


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


def _datasets_inside(out: Destination) -> list[str]:
    """Other datasets that were put in the folder of this one, such as the recordings that it was made from."""
    files, endings = files_in(out), [f"/{marker}" for marker in set(markers())]
    # A folder of episode files is made of datasets.
    if not set(markers()) & set(files):
        return []
    folders = [path.removesuffix(ending) for path in files for ending in endings if path.endswith(ending)]
    # Files that differ only in their numbers are of one kind.
    kinds = list({re.sub(r"[0-9]+", "", path): path for path in files}.values())
    formats = {target.format for target in installed_targets() if target.writer.marker is None}
    plugins = [plugin for plugin in registry.working() if plugin.name in formats]
    return folders + [path for path in kinds[:_MOST_EXAMINED] if _is_claimed(out.source() / path, plugins)]


def _is_claimed(source: Source, plugins: list[Plugin] | None = None) -> bool:
    try:
        return rank(source, registry.working() if plugins is None else plugins)[0].root == source
    except PotatoError:
        return False


def _opens(source: Source) -> bool:
    try:
        opened = open_reader(source, None, {})
    except PotatoError:
        return False
    return opened.source == source and any(target.format == opened.format for target in installed_targets())
