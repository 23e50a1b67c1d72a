"""The checks on a signal's values, which are read once for all of them."""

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


class SignalProfile(NamedTuple):
    """A hash of a signal's values in one episode, and how far they moved."""

    digest: bytes
    #: The sum of its components' ranges.
    extent: float


def motion_signals(episode: Episode) -> list[str]:
    """The signals that show the robot's motion: actions and states, or other measurements if there is no state."""
    numeric = [signal for signal in episode.signals.values() if signal.dtype.kind in "biuf"]
    has_state = any(signal.role == "state" for signal in numeric)
    roles = ("action", "state") if has_state else ("action", "observation", "other")
    return [signal.name for signal in numeric if signal.role in roles]


def check_values(signal: Signal, profiles: dict[str, SignalProfile] | None) -> Iterator[Finding]:
    """Read every row. The signal's profile is added to `profiles`, if that is given."""
    digest, bounds, not_finite, start = hashlib.blake2b(digest_size=16), [], _NotFinite(), 0
    for block in read_blocks(signal.rows, f"signal {signal.name}"):
        if block.dtype.kind in "fc" and not np.isfinite(block).all():
            not_finite.add(block.reshape(len(block), -1), start)
        if profiles is not None:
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
    elif profiles is not None and bounds:
        profiles[signal.name] = SignalProfile(
            digest.digest(), float(np.ptp(np.array(bounds, np.float64), axis=0).sum())
        )


class _NotFinite:
    nan = infinite = 0
    first: tuple[int, int] | None = None

    def add(self, matrix: Array, start: int) -> None:
        self.nan += int(np.isnan(matrix).sum())
        self.infinite += int(np.isinf(matrix).sum())
        if self.first is None:
            row, component = divmod(int(np.isfinite(matrix).argmin()), matrix.shape[1])
            self.first = start + row, component
