"""Export and merge: survey the episodes, plan, write the parts, read the result back, publish it."""

from potato_core.ops.export.api import export, merge
from potato_core.ops.export.report import ExportReport

__all__ = ["ExportReport", "export", "merge"]
