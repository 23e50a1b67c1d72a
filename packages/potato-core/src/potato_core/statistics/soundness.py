"""Whether stored statistics are safe to normalise with. `check` and a format's repair share this, so they agree."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from potato_core.model.errors import DAMAGE
from potato_core.model.indexing import Array
from potato_core.model.reader import Reader
from potato_core.model.runtime.progress import tracked
from potato_core.statistics.images import PictureStatistics

# A range is empty if it is below both of these: a fraction of the true range, and the size of rounding or noise.
_EMPTY_SHARE, _EMPTY_SIZE = 1e-3, 1e-5
_SAMPLED_EPISODES, _SAMPLED_FRAMES = 32, 16
# Statistics from a sample of frames differ from the full ones by much less than these. The level is a fraction of
# white.
_MEAN_DEVIATIONS, _SPREAD_FACTOR, _MIN_LEVEL = 1.0, 2.0, 0.02


@np.errstate(all="ignore")
def is_empty_range(low: Array, high: Array, true: Mapping[str, Array]) -> Array:
    """The components that vary, going by their `true` min and max, although the range `low` to `high` is empty."""
    extent = true["max"] - true["min"]
    size = _EMPTY_SIZE * np.maximum(1, np.abs(low))
    return (high - low <= np.minimum(_EMPTY_SHARE * extent, size)) & (extent > size)


def with_usable_quantiles(figures: Mapping[str, Array]) -> Mapping[str, Array]:
    """Replace q01 and q99 by the min and max in components where the two are equal.

    That happens if a component changes in under 1% of the frames, and a trainer would divide by their difference.

    >>> with_usable_quantiles({"min": np.zeros(1), "q01": np.zeros(1), "q99": np.zeros(1), "max": np.ones(1)})["q99"]
    array([1.])
    """
    if not figures.keys() >= {"min", "q01", "q99", "max"}:
        return figures
    if not (is_empty := is_empty_range(figures["q01"], figures["q99"], figures)).any():
        return figures
    pairs = (("q01", "min"), ("q99", "max"))
    return {**figures, **{level: np.where(is_empty, figures[bound], figures[level]) for level, bound in pairs}}


def sampled_figures(reader: Reader, camera: str) -> dict[str, Array] | None:
    """A camera's figures from a few frames of evenly spaced episodes. None if no frame can be read."""
    parts = []
    for position in tracked(range(0, len(reader), -(-len(reader) // _SAMPLED_EPISODES) or 1), f"Sampling {camera}"):
        with suppress(*DAMAGE):
            if (stream := reader.episode(position).streams.get(camera)) is not None and len(stream):
                frames = np.linspace(0, len(stream) - 1, min(len(stream), _SAMPLED_FRAMES)).astype(np.int64)
                parts.append(PictureStatistics.of_stream(stream.replace(frames=stream.frames.select(frames))))
    return PictureStatistics.merged(parts).figures() if parts else None


def contradicted_figure(stored: Mapping[str, Array], sampled: Mapping[str, Array]) -> str | None:
    """The name of the first stored statistic of a colour camera that a sample of its images contradicts."""
    spread = sampled["std"].ravel() + _MIN_LEVEL
    flat = {name: stored[name].ravel() for name in ("std", "mean", "min", "max") if name in stored}
    for name, values in flat.items():
        true = sampled[name].ravel()
        if len(values) not in (1, len(true)):
            return name
        if name == "std":
            fits = (np.abs(np.log((np.abs(values) + _MIN_LEVEL) / spread)) <= np.log(_SPREAD_FACTOR)) & (values >= 0)
            fits &= (values > 0) | (true < _MIN_LEVEL / 10)
        elif name == "mean":
            fits = np.abs(values - true) <= _MEAN_DEVIATIONS * spread
        else:
            # The full data may have more extreme values than a sample, and compression adds a few outlying pixels.
            inward = values - sampled["q10"].ravel() if name == "min" else sampled["q90"].ravel() - values
            fits = (inward <= spread) & (np.abs(values) <= 1 + _MIN_LEVEL)
        if not fits.all():
            return name
    return None
