"""What a format's `write` hook builds on. Writing is plan, parts, commit."""

from potato_core.model.episode import without_rate
from potato_core.model.runner import Runner
from potato_core.model.version import VERSION
from potato_core.plugins.writing.adapters import ObjectRows, StreamRows
from potato_core.plugins.writing.arrangement import Arrangement, camera_name, principal
from potato_core.plugins.writing.leftovers import (
    ExtrasWriter,
    decode_value,
    encode_value,
    labels_by_name,
    labels_of,
    read_extras,
    runs_of,
    with_labels,
)
from potato_core.plugins.writing.survey import Survey, VideoFacts
from potato_core.plugins.writing.writer import Job, Plan, Writer
from potato_core.storage import Destination

__all__ = [
    "VERSION",
    "Arrangement",
    "Destination",
    "ExtrasWriter",
    "Job",
    "ObjectRows",
    "Plan",
    "Runner",
    "StreamRows",
    "Survey",
    "VideoFacts",
    "Writer",
    "camera_name",
    "decode_value",
    "encode_value",
    "labels_by_name",
    "labels_of",
    "principal",
    "read_extras",
    "runs_of",
    "with_labels",
    "without_rate",
]
