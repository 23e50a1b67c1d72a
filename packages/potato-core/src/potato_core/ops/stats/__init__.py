"""A dataset's true statistics, beside those that it stores."""

from potato_core.ops.stats.figures import SignalStatistics
from potato_core.ops.stats.report import StatsReport, stats

__all__ = ["SignalStatistics", "StatsReport", "stats"]
