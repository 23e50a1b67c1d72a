"""Comparing two datasets, in any formats, episode by episode."""

from potato_core.ops.diff.api import diff
from potato_core.ops.diff.report import Difference, DiffReport

__all__ = ["DiffReport", "Difference", "diff"]
