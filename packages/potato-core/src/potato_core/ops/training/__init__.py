"""Serving datasets in place to another project's trainer, which draws single frames in an order of its own."""

from potato_core.ops.training.episodes import TrainingEpisodes
from potato_core.ops.training.scratch import Scratch
from potato_core.ops.training.sources import Data, TrainingSources
from potato_core.ops.training.table import FrameTable

__all__ = ["Data", "FrameTable", "Scratch", "TrainingEpisodes", "TrainingSources"]
