"""What a format's `write` hook builds on. Writing is plan, parts, commit."""

from potato_core.model.runner import Runner
from potato_core.model.version import VERSION
from potato_core.plugins.writing.arrangement import Arrangement, camera_name, principal
from potato_core.plugins.writing.leftovers import (
    ExtrasWriter,
    decode_value,
    encode_value,
    labels_of,
    read_extras,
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
    "Plan",
    "Runner",
    "Survey",
    "VideoFacts",
    "Writer",
    "camera_name",
    "decode_value",
    "encode_value",
    "labels_of",
    "principal",
    "read_extras",
    "with_labels",
]
