"""Exact, mergeable statistics of columns, and sampled ones of images. Writers, merge and the loaders share them.

A column is an array with one row per frame, and its components are a row's values in C order. Statistics are float64,
one per component, over the finite values. NaN and infinity are only counted.
"""

from potato_core.statistics.episodes import EpisodeStatistics
from potato_core.statistics.exact import RowSource, exact_statistics
from potato_core.statistics.images import PictureStatistics, sample_frames
from potato_core.statistics.moments import Moments
from potato_core.statistics.quantiles import Statistics
from potato_core.statistics.soundness import contradicted_figure, sampled_figures, with_usable_quantiles

__all__ = [
    "EpisodeStatistics",
    "Moments",
    "PictureStatistics",
    "RowSource",
    "Statistics",
    "contradicted_figure",
    "exact_statistics",
    "sample_frames",
    "sampled_figures",
    "with_usable_quantiles",
]
