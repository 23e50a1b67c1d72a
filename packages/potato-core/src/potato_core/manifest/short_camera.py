"""Ending an episode a frame early if a camera lacks the last one, as cameras do that stop just before their logger."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from potato_core.manifest.video_clock import UNREADABLE
from potato_core.model.episode import Episode, without_rate
from potato_core.model.kinds import FINAL_ROW
from potato_core.model.rows import Rows, SelectedRows
from potato_core.model.stream import Stream

#: The key of `metadata` that names such cameras.
SHORT_CAMERAS = "short_cameras"


def ended_with_cameras(episode: Episode, cameras: Sequence[str]) -> Episode:
    """The other fields' last row becomes an extra. A file that cannot be read is left for its reader to report."""
    with suppress(*UNREADABLE):
        if short := [name for name in cameras if _lacks_last_frame(episode.streams.exact(name), episode)]:
            return _shortened(episode, short)
    return episode


def _lacks_last_frame(camera: Stream, episode: Episode) -> bool:
    from potato_core.media import VideoFrames

    if not 1 < len(camera) == episode.num_frames - 1 or camera.clock is not None:
        return False
    return not isinstance(camera.frames, VideoFrames) or camera.frames.is_gapless()


def _shortened(episode: Episode, short: list[str]) -> Episode:
    from potato_core.plugins.writing import StreamRows

    count = episode.num_frames
    kept, final = np.split(np.arange(count, dtype=np.int64), [count - 1])
    signals, streams, extras = dict(episode.signals), dict(episode.streams), dict[str, Any](episode.extras)
    for name, signal in episode.signals.items():
        if signal.clock is None and len(signal) == count:
            signals[name] = signal.replace(values=SelectedRows(signal.rows, kept))
            extras.setdefault(FINAL_ROW + name, SelectedRows(signal.rows, final))
    for name, stream in episode.streams.items():
        if stream.clock is None and len(stream) == count:
            streams[name] = stream.replace(frames=stream.frames.select(kept))
            extras.setdefault(FINAL_ROW + name, StreamRows(stream.replace(frames=stream.frames.select(final))))

    def cut(rows: Rows | None) -> Rows | None:
        return SelectedRows(rows, kept) if rows is not None and rows.shape[0] == count else rows

    return episode.replace(
        num_frames=count - 1,
        signals=signals,
        streams=streams,
        extras=extras,
        timestamps=cut(episode.clock),
        instructions=cut(episode.instruction_rows),
        metadata={**without_rate(episode.metadata), SHORT_CAMERAS: short},
    )
