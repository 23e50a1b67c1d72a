"""What goes into an output's provenance record."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from potato_core.model.errors import CorruptDataError, IncompatibleError, PotatoWarning
from potato_core.model.plain import plain
from potato_core.model.reader import Reader, lineage
from potato_core.model.runtime.version import VERSION
from potato_core.ops.export.plan.field_sets import ArrangedReader
from potato_core.ops.export.report import ExportReport
from potato_core.ops.export.request import ExportRequest
from potato_core.plugins.opened import OpenedReader
from potato_core.plugins.provenance import PROVENANCE_VERSION, read_provenance


def make_record(
    request: ExportRequest, reader: ArrangedReader, report: ExportReport, fingerprints: Mapping[str, str]
) -> dict[str, Any]:
    """The record without its `episodes`. It holds no time and no host, so the same job always gives the same record."""
    return {
        "provenance_version": PROVENANCE_VERSION,
        "potato_version": VERSION,
        "command": request.command,
        "format": request.target.writer.name,
        "options": plain(request.shaping_options),
        "sources": [_source_entry(*source, fingerprints[url]) for url, source in _sources(reader).items()],
        "changes": [plain(change) for view in lineage(reader) if (change := view.change())],
        "fields": [field_set.to_json() for field_set in reader.field_sets],
        "streams": {name: {"treatment": how, "lossy": name in report.lossy} for name, how in report.streams.items()},
        "assumptions": list(report.assumptions),
        "losses": list(report.losses),
        "notes": list(report.notes),
        "left_out": [episode._asdict() for episode in report.left_out],
    }


def episode_rows(reader: ArrangedReader) -> Iterator[tuple[int | None, str, int]]:
    """The record's `episodes`, one at a time. A list of them would be inherited by every forked worker."""
    numbers = {url: number for number, url in enumerate(_sources(reader))}
    for position, field_set in enumerate(reader.field_set_of.tolist()):
        origin = reader.origin(position)
        yield numbers.get(origin.url), origin.episode_id, field_set


def _sources(reader: Reader) -> dict[str, tuple[OpenedReader, tuple[Any, ...]]]:
    return {opened.source.url: (opened, changes) for opened, changes in routes(reader)}


def routes(reader: Reader, later: tuple[Any, ...] = ()) -> Iterator[tuple[OpenedReader, tuple[Any, ...]]]:
    """Each use of a source, with the changes between it and `reader`."""
    change = reader.change()
    changes = (plain(change), *later) if change and "concatenate" not in change else later
    for parent in reader.parents():
        yield from routes(parent, changes)
    if isinstance(reader, OpenedReader):
        yield reader, changes


def _source_entry(opened: OpenedReader, changes: tuple[Any, ...], fingerprint: str) -> dict[str, Any]:
    try:
        earlier = read_provenance(opened.source)
    except (CorruptDataError, IncompatibleError) as error:
        # The data does not depend on the record, so the export goes on.
        earlier = None
        warnings.warn(f"{error} The output's record goes without this source's history.", PotatoWarning, stacklevel=2)
    return {
        "url": opened.source.url,
        "format": opened.format,
        "options": plain(opened.options),
        "fingerprint": fingerprint,
        "changes": list(changes),
        "provenance": earlier and {key: value for key, value in earlier.items() if key != "episodes"},
    }
