"""What goes into an output's provenance record."""

import warnings
from collections.abc import Iterator
from typing import Any

from potato_core.model.errors import CorruptDataError, IncompatibleError, PotatoWarning
from potato_core.model.plain import plain
from potato_core.model.reader import Reader, lineage
from potato_core.model.version import VERSION
from potato_core.ops.export.plan.prepare import Prepared
from potato_core.ops.export.request import ExportRequest
from potato_core.ops.provenance import PROVENANCE_VERSION, read_provenance
from potato_core.plugins.opened import OpenedReader


def make_record(request: ExportRequest, prepared: Prepared) -> dict[str, Any]:
    """It holds no time and no host, so the same job always gives the same record."""
    reader, plan = prepared.survey.reader, prepared.plan
    sources = {opened.source.url: (opened, changes) for opened, changes in routes(reader)}
    numbers = {url: number for number, url in enumerate(sources)}
    origins = map(reader.origin, range(len(reader)))
    return {
        "provenance_version": PROVENANCE_VERSION,
        "potato_version": VERSION,
        "command": request.command,
        "format": request.target.writer.name,
        "options": plain(request.shaping_options),
        "sources": [_source_entry(*source) for source in sources.values()],
        "changes": [plain(change) for view in lineage(reader) if (change := view.change())],
        "fields": [layout.to_json() for layout in prepared.layouts],
        "streams": {name: {"treatment": how, "lossy": name in plan.lossy} for name, how in plan.treatments.items()},
        "assumptions": list(prepared.assumptions),
        "losses": list(prepared.losses),
        "notes": list(prepared.notes),
        "left_out": [episode._asdict() for episode in prepared.left_out],
        "episodes": [
            (numbers.get(origin.url), origin.episode_id, layout)
            for origin, layout in zip(origins, prepared.layout_of.tolist(), strict=True)
        ],
    }


def routes(reader: Reader, later: tuple[Any, ...] = ()) -> Iterator[tuple[OpenedReader, tuple[Any, ...]]]:
    """Each use of a source, with the changes between it and `reader`."""
    change = reader.change()
    changes = (plain(change), *later) if change and "concatenate" not in change else later
    for parent in reader.parents():
        yield from routes(parent, changes)
    if isinstance(reader, OpenedReader):
        yield reader, changes


def _source_entry(opened: OpenedReader, changes: tuple[Any, ...]) -> dict[str, Any]:
    try:
        earlier = read_provenance(opened.source)
    except (CorruptDataError, IncompatibleError) as error:
        # The data does not depend on it.
        earlier = None
        warnings.warn(f"{error} The output's record goes without this source's history.", PotatoWarning, stacklevel=2)
    return {
        "url": opened.source.url,
        "format": opened.format,
        "options": plain(opened.options),
        "fingerprint": opened.source.fingerprint(),
        "changes": list(changes),
        "provenance": earlier and {key: value for key, value in earlier.items() if key != "episodes"},
    }
