"""The checks on cameras: whether their files are complete and, with `deep`, whether frames are blank or frozen."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from potato_core.media import VideoFrames
from potato_core.model.blocks import read_blocks
from potato_core.model.episode import Episode
from potato_core.model.errors import CorruptDataError, IncompatibleError, PotatoError, UnsupportedError
from potato_core.model.indexing import Array
from potato_core.model.pixels import cell_means, frame_spans, is_lossy_coding
from potato_core.model.stream import Stream
from potato_core.plugins.checking import Finding
from potato_core.review.checks.cameras import SAMPLED_FRAMES, CameraSample
from potato_core.review.checks.codes import finding
from potato_core.review.motion import motion_signals

_BLANK_LEVELS = 4
# A lossy codec decodes a repeated frame to slightly different images.
_FROZEN_LEVELS = 3
_FROZEN_CELL = 8
_FROZEN_SECONDS, _MIN_FROZEN_FRAMES = 0.5, 5
# A robot counts as moving if its speed is above this fraction of its mean speed in the episode.
_MOVING_SHARE = 0.25
_MAX_RANGES_SHOWN = 5


def verify_stored_bytes(stream: Stream) -> None:
    """Check that the first and last frames' bytes exist, which catches a missing or truncated file."""
    frames = stream.frames
    if isinstance(frames, VideoFrames):
        frames.verify_span()
    elif len(frames) and frames.encoded(np.array([0, len(frames) - 1], np.int64)) is None:
        frames.read_frame(len(frames) - 1)


def check_frames(stream: Stream, episode: Episode, look: CameraSample) -> Iterator[Finding]:
    """Decode and check every frame, a few at a time. A sample of the non-blank colour frames is added to `look`."""
    count = len(stream)
    sampled = set(np.linspace(0, count - 1, SAMPLED_FRAMES).astype(int).tolist() if stream.modality == "color" else ())
    failed, blank, repeated = np.zeros((3, count), bool)
    reason, anchor, is_lossy = "", None, is_lossy_coding(stream.frames.encoding) and stream.dtype == np.uint8
    for index, frame in enumerate(_frames(stream)):
        if isinstance(frame, PotatoError):
            failed[index], reason, anchor = True, reason or str(frame), None
        elif stream.modality != "other" and _is_blank(frame):
            blank[index], anchor = True, None
        elif stream.modality != "other":
            if index in sampled:
                look.add(index, frame)
            cells = cell_means(frame, _FROZEN_CELL) if is_lossy else frame
            repeated[index] = anchor is not None and _look_alike(anchor, cells, is_lossy)
            anchor = anchor if repeated[index] else cells

    def report(code: str, runs: list[range], seen: str) -> Finding:
        message = f"{sum(map(len, runs)):,} of {count:,} frames ({_listed(runs)}) {seen}"
        return finding(
            code,
            message,
            field=stream.name,
            file=stream.frames.url,
            frame=runs[0].start if stream.clock is None else None,
        )

    if failed.any():
        yield report("frame-undecodable", _runs(failed), f"cannot be decoded: {reason}")
    if blank.any():
        yield report("frame-blank", _runs(blank), "are one flat colour. If the camera was off, use --drop.")
    least = max(_MIN_FROZEN_FRAMES, min(_FROZEN_SECONDS * episode.fps, count / 2))
    still = [range(run.start - 1, run.stop) for run in _runs(repeated) if len(run) + 1 >= least]
    if frozen := _while_moving(still, count, episode):
        yield report("frame-frozen", frozen, "show an unchanging image. See whether the camera stalled.")


def _frames(stream: Stream) -> Iterator[Array | PotatoError]:
    """Each frame, or the error from decoding it."""
    for start, stop in frame_spans(stream):
        if stop - start > 1:
            with suppress(CorruptDataError, IncompatibleError):
                yield from stream[start:stop]
                continue
        for index in range(start, stop):
            try:
                yield stream[index]
            except UnsupportedError:
                raise
            except (CorruptDataError, IncompatibleError) as error:
                yield error


def _is_blank(frame: Array) -> bool:
    height, width, channels = frame.shape
    if height * width < 2:
        return False
    # Try the middle row first, which is enough to clear nearly every real image.
    for pixels in (frame[height // 2], frame.reshape(-1, channels)):
        low, high = (extreme.reduce(pixels, 0).astype(np.float64) for extreme in (np.fmin, np.fmax))
        if (high > low + (_BLANK_LEVELS if frame.dtype == np.uint8 else 0)).any():
            return False
    return True


def _look_alike(anchor: Array, look: Array, is_lossy: bool) -> bool:
    if anchor.shape != look.shape:
        return False
    return bool(np.abs(anchor - look).max() <= _FROZEN_LEVELS) if is_lossy else anchor.tobytes() == look.tobytes()


def _while_moving(runs: list[range], count: int, episode: Episode) -> list[range]:
    """The runs during which the robot moves, so that an unchanging image is suspicious."""
    signals = [episode.signals.exact(name) for name in motion_signals(episode)]
    signals = [signal for signal in signals if len(signal) == count and 0 not in signal.shape]
    signals = [signal for signal in signals if signal.role == "state"] or signals
    if not runs or not signals or len(runs[0]) == count:
        return runs
    moving = np.zeros(len(runs), bool)
    for signal in signals:
        # A sum of the components keeps one number a frame, however wide the signal is.
        blocks = (block.reshape(len(block), -1).astype(np.float64) for block in read_blocks(signal.rows, signal.name))
        steps = np.concatenate([np.nansum(np.abs(np.diff(block, axis=0, prepend=block[:1])), 1) for block in blocks])
        usual = steps.mean()
        moving |= [usual > 0 and steps[run.start + 1 : run.stop].mean() > usual * _MOVING_SHARE for run in runs]
    return [run for run, moved in zip(runs, moving, strict=True) if moved]


def _runs(marked: Array) -> list[range]:
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).tolist()
    return [range(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def _listed(runs: list[range]) -> str:
    shown = [str(run[0]) if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs[:_MAX_RANGES_SHOWN]]
    return ", ".join(shown) + (", ..." if len(runs) > len(shown) else "")
