"""One reading of a signal, for everything that `check` wants to know about its values."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from potato_core.model.episode import Episode
from potato_core.model.indexing import Array
from potato_core.model.series import series_names
from potato_core.model.signal import Signal
from potato_core.ops.blocks import read_blocks
from potato_core.ops.check.codes import finding
from potato_core.plugins.checking import Finding


class Course(NamedTuple):
    """What a signal did during an episode."""

    digest: bytes
    #: The sum of its components' ranges.
    extent: float


def telling_signals(episode: Episode) -> list[str]:
    """The signals that tell what the robot did: actions and states, or for want of a state, other measurements."""
    numeric = [signal for signal in episode.signals.values() if signal.dtype.kind in "biuf"]
    has_state = any(signal.role == "state" for signal in numeric)
    roles = ("action", "state") if has_state else ("action", "observation", "other")
    return [signal.name for signal in numeric if signal.role in roles]


def check_values(signal: Signal, courses: dict[str, Course] | None) -> Iterator[Finding]:
    """Read every row. The signal's course is added to `courses`, if that is given."""
    digest, bounds, not_finite, start = hashlib.blake2b(digest_size=16), [], _NotFinite(), 0
    for block in read_blocks(signal.rows, f"signal {signal.name}"):
        if block.dtype.kind in "fc" and not np.isfinite(block).all():
            not_finite.add(block.reshape(len(block), -1), start)
        if courses is not None:
            digest.update(block.tobytes())
            bounds += [block.min(0), block.max(0)]
        start += len(block)
    if not_finite.first is not None:
        row, component = not_finite.first
        yield finding(
            "not-finite",
            f"{not_finite.nan:,} NaN and {not_finite.infinite:,} infinite values, first at row {row} of "
            f"{series_names(signal)[component]}. Leave the episode out with --only-usable, or the field with --drop.",
            field=signal.name,
        )
    elif courses is not None and bounds:
        courses[signal.name] = Course(digest.digest(), float(np.ptp(np.array(bounds, np.float64), axis=0).sum()))


class _NotFinite:
    nan = infinite = 0
    first: tuple[int, int] | None = None

    def add(self, matrix: Array, start: int) -> None:
        self.nan += int(np.isnan(matrix).sum())
        self.infinite += int(np.isinf(matrix).sum())
        if self.first is None:
            row, component = divmod(int(np.isfinite(matrix).argmin()), matrix.shape[1])
            self.first = start + row, component
