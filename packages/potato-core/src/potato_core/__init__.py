"""Open robot-learning datasets of any format, from any URL, as a sequence of episodes."""

from typing import TYPE_CHECKING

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
    UnsupportedError,
    WorkerError,
)
from potato_core.model.runtime.dependencies import lazy_exports
from potato_core.model.runtime.version import VERSION as __version__
from potato_core.model.series import Series
from potato_core.model.signal import Signal
from potato_core.model.stream import Stream
from potato_core.opening import detect, from_episodes, open, open_items, read

if TYPE_CHECKING:
    from potato_core.media.images.resize import resize
    from potato_core.mixing import mix
    from potato_core.ops.check import check
    from potato_core.ops.diff import diff
    from potato_core.ops.export import export, merge
    from potato_core.ops.stats import stats
    from potato_core.transforms.rotation_forms import convert_rotation

_LAZY = {
    "check": "ops.check",
    "convert_rotation": "transforms.rotation_forms",
    "diff": "ops.diff",
    "export": "ops.export",
    "merge": "ops.export",
    "mix": "mixing",
    "resize": "media.images.resize",
    "stats": "ops.stats",
}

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
    "UnsupportedError",
    "WorkerError",
    "__version__",
    "check",
    "convert_rotation",
    "detect",
    "diff",
    "export",
    "from_episodes",
    "merge",
    "mix",
    "open",
    "open_items",
    "read",
    "resize",
    "stats",
]

__getattr__ = lazy_exports(__name__, _LAZY)


def __dir__() -> list[str]:
    return list(__all__)
