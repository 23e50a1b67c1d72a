"""Finding what is wrong with a dataset before it is trained on."""

from potato_core.ops.check.api import check
from potato_core.ops.check.report import CheckReport

__all__ = ["CheckReport", "check"]
