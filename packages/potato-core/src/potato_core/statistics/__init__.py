"""Exact, mergeable summaries of columns and sampled ones of pictures. Writers, merge and the loaders share them.

A column is an array with one row per frame, and its components are a row's values in C order. Figures are float64, one
per component, over the finite values: NaN and infinity are counted, and never enter a bound.
"""

from potato_core.statistics.columns import Table
from potato_core.statistics.describing import describe, describe_pooled
from potato_core.statistics.episodes import EpisodeStatistics, per_episode
from potato_core.statistics.moments import Moments
from potato_core.statistics.outside import Outside
from potato_core.statistics.pictures import PictureStatistics, sample_frames
from potato_core.statistics.quantiles import LEVELS, Statistics
from potato_core.statistics.search import QuantileSearch
from potato_core.statistics.tally import Probe, Tally

__all__ = [
    "LEVELS",
    "EpisodeStatistics",
    "Moments",
    "Outside",
    "PictureStatistics",
    "Probe",
    "QuantileSearch",
    "Statistics",
    "Table",
    "Tally",
    "describe",
    "describe_pooled",
    "per_episode",
    "sample_frames",
]
