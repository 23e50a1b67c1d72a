"""Episodes without the wait before the first motion and after the last."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from potato_core.model.episode import Episode
from potato_core.model.errors import IncompatibleError, OptionError
from potato_core.model.indexing import Array
from potato_core.model.reader import Rate, Reader, ReaderView
from potato_core.model.schema import Schema, Summary
from potato_core.transforms.field_names import FieldNames, Names
from potato_core.transforms.retiming import scanned
from potato_core.transforms.trim import cut

# A joint that never moves has only noise for a range. It is measured against this share of the widest range instead.
_LEAST_RANGE = 0.05


class IdleTrimmed(ReaderView):
    """A frame is idle while every component stays within `threshold` of its range from the first, or last, frame."""

    def __init__(self, parent: Reader, signals: Names | None, threshold: float, margin: int) -> None:
        super().__init__(parent)
        if not 0 <= threshold < 1 or margin < 0:
            raise OptionError(
                f"trim_idle takes a threshold from 0 to below 1 and a margin of 0 frames or more, "
                f"and was given {threshold!r} and {margin!r}."
            )
        known = FieldNames(parent)
        if signals is None:
            numeric = [info for info in known.schema.signals if info.dtype not in ("text", "bytes")]
            signals = [info.name for info in numeric if info.role in ("state", "action")]
        self._signals = known.all(signals, "signal")
        if not self._signals:
            raise IncompatibleError(
                "there is no state or action signal to tell motion from. Name one with --state, or with signals=."
            )
        self._threshold = float(threshold)
        self._margin = int(margin)

    def apply(self, episode: Episode) -> Episode:
        start, count = self._kept(episode)
        return cut(episode, start, start + count)

    def rate(self) -> Rate | None:
        return self.parent.rate()

    def schema(self) -> Schema:
        return self.parent.schema()

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        if scan:
            return scanned(self.parent, positions, self._kept)
        return (Summary(problem=summary.problem) for summary in self.parent.summaries(positions, scan))

    def change(self) -> Mapping[str, Any]:
        return {"trim_idle": {"signals": self._signals, "threshold": self._threshold, "margin": self._margin}}

    def _kept(self, episode: Episode) -> tuple[int, int]:
        """The first frame that stays, and how many do."""
        signals = [episode.signals.exact(name) for name in self._signals]
        episode.require_aligned(signals)
        if texts := [signal.name for signal in signals if signal.content != "number"]:
            raise IncompatibleError(f"{texts[0]} holds no numbers, so it cannot tell motion. Name other signals.")
        if (length := episode.num_frames) == 0:
            return 0, length
        left, unsettled = np.zeros((2, length), bool)
        for signal in signals:
            values = signal[:].reshape(length, -1).astype(np.float64)
            left |= self._away_from(values, values[0])
            unsettled |= self._away_from(values, values[-1])
        if not (left.any() and unsettled.any()):
            return 0, length
        # The frames at rest on either side of the motion stay: they hold where it began and where it ended.
        start, last = int(left.argmax()) - 1, length - int(unsettled[::-1].argmax())
        start, last = min(start, last), max(start, last)
        start, stop = max(0, start - self._margin), min(length, last + 1 + self._margin)
        return start, stop - start

    @np.errstate(invalid="ignore")
    def _away_from(self, values: Array, rest: Array) -> Array:
        finite = np.where(np.isfinite(values), values, np.nan)
        ranges = np.nan_to_num(np.fmax.reduce(finite) - np.fmin.reduce(finite))
        tolerance = self._threshold * np.maximum(ranges, _LEAST_RANGE * ranges.max(initial=0))
        # A value that is not finite is no evidence of rest, unless the component is so at rest too.
        resting = (np.abs(values - rest) <= tolerance) | ~(np.isfinite(values) | np.isfinite(rest))
        return ~resting.all(1)
