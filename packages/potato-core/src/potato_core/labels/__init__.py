"""Phases, outcomes and verdicts, kept in a file beside the datasets that they describe."""

from potato_core.labels.file import LabelFile
from potato_core.labels.label import Label, LabelConflictError, Phase
from potato_core.labels.view import has_stored_frames, rejections, with_labels
from potato_core.model.fingerprint import Fingerprint

__all__ = [
    "Fingerprint",
    "Label",
    "LabelConflictError",
    "LabelFile",
    "Phase",
    "has_stored_frames",
    "rejections",
    "with_labels",
]
