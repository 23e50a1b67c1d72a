"""The API for a format's `write` hook. A writer plans an export, writes its parts, and commits them."""

from typing import TYPE_CHECKING

from potato_core.model.episode import without_rate
from potato_core.model.fingerprint import Fingerprint, FingerprintIndex
from potato_core.model.runtime.dependencies import lazy_exports
from potato_core.model.runtime.runner import Runner
from potato_core.model.runtime.version import VERSION
from potato_core.model.short_camera import ended_early
from potato_core.model.stream import StreamRows
from potato_core.plugins.writing.notes import (
    EpisodeNotes,
    checked_descriptors,
    checked_fps_source,
    checked_runs,
    descriptors_by_name,
    descriptors_of,
    notes_version,
    reading_notes,
    runs_of,
    typed,
    with_descriptors,
)
from potato_core.storage import Destination

if TYPE_CHECKING:
    from potato_core.plugins.writing.arrangement import Arrangement, camera_name, principal
    from potato_core.plugins.writing.extras import ExtrasWriter, decode_value, encode_value, read_extras
    from potato_core.plugins.writing.object_rows import ObjectRows
    from potato_core.plugins.writing.slices import body_parts
    from potato_core.plugins.writing.survey import Survey, VideoFacts
    from potato_core.plugins.writing.writer import Job, Plan, Writer

__all__ = [
    "VERSION",
    "Arrangement",
    "Destination",
    "EpisodeNotes",
    "ExtrasWriter",
    "Fingerprint",
    "FingerprintIndex",
    "Job",
    "ObjectRows",
    "Plan",
    "Runner",
    "StreamRows",
    "Survey",
    "VideoFacts",
    "Writer",
    "body_parts",
    "camera_name",
    "checked_descriptors",
    "checked_fps_source",
    "checked_runs",
    "decode_value",
    "descriptors_by_name",
    "descriptors_of",
    "encode_value",
    "ended_early",
    "notes_version",
    "principal",
    "read_extras",
    "reading_notes",
    "runs_of",
    "typed",
    "with_descriptors",
    "without_rate",
]

# Readers import the notes from here, so everything that only writers need is imported lazily.
__getattr__ = lazy_exports(
    __name__,
    {
        "ObjectRows": "object_rows",
        "Arrangement": "arrangement",
        "camera_name": "arrangement",
        "principal": "arrangement",
        "body_parts": "slices",
        "ExtrasWriter": "extras",
        "decode_value": "extras",
        "encode_value": "extras",
        "read_extras": "extras",
        "Survey": "survey",
        "VideoFacts": "survey",
        "Job": "writer",
        "Plan": "writer",
        "Writer": "writer",
    },
)
