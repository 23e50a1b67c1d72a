"""Open robot-learning datasets of any format, from any URL, as a sequence of episodes."""

from potato_core.dataset import Dataset
from potato_core.model.episode import Episode
from potato_core.model.errors import (
    AccessDeniedError,
    CorruptDataError,
    EpisodeNotFoundError,
    FieldNotFoundError,
    IncompatibleError,
    LimitExceededError,
    MissingDependencyError,
    OptionError,
    OutputError,
    PositionError,
    PotatoError,
    PotatoWarning,
    SourceChangedError,
    SourceNotFoundError,
    SplitNotFoundError,
    StoreUnavailableError,
    UnknownFormatError,
    WorkerError,
)
from potato_core.model.series import Series
from potato_core.model.signal import Signal
from potato_core.model.stream import Stream
from potato_core.model.version import VERSION as __version__
from potato_core.opening import detect, from_episodes, open, open_items, read

__all__ = [
    "AccessDeniedError",
    "CorruptDataError",
    "Dataset",
    "Episode",
    "EpisodeNotFoundError",
    "FieldNotFoundError",
    "IncompatibleError",
    "LimitExceededError",
    "MissingDependencyError",
    "OptionError",
    "OutputError",
    "PositionError",
    "PotatoError",
    "PotatoWarning",
    "Series",
    "Signal",
    "SourceChangedError",
    "SourceNotFoundError",
    "SplitNotFoundError",
    "StoreUnavailableError",
    "Stream",
    "UnknownFormatError",
    "WorkerError",
    "__version__",
    "detect",
    "from_episodes",
    "open",
    "open_items",
    "read",
]
