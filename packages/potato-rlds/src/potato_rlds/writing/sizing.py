"""Refusing, before anything is written, an episode that will not fit one record."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from potato_core.plugins import CorruptDataError, Episode, IncompatibleError, SourceNotFoundError, Stream
from potato_rlds.writing.encoding import picture_pieces
from potato_rlds.writing.episodes import EpisodeEncoder
from potato_rlds.writing.framing import LARGEST_RECORD, TOO_LARGE
from potato_rlds.writing.storing import Camera

_SAMPLED_PICTURES = 32
_MOST_HEADER_BYTES = 1024


def require_room(episode: Episode, encoder: EpisodeEncoder) -> None:
    """Pictures are read only if they would not fit uncompressed: how well they compress differs a hundredfold."""
    signals = [episode.signals.exact(name) for name in encoder.signals]
    cameras = [(episode.streams.exact(name), camera) for name, camera in encoder.cameras.items()]
    numbers = sum(math.prod(signal.shape) * signal.dtype.itemsize for signal in signals)
    size = numbers + len(episode.instruction) * episode.num_frames
    if size + sum(_most_bytes(stream) for stream, _ in cameras) <= LARGEST_RECORD:
        return
    size += sum(_sampled_bytes(stream, camera) for stream, camera in cameras)
    if size > LARGEST_RECORD:
        raise IncompatibleError(f"episode {episode.episode_id} would take about {size / 2**30:.1f} GiB. {TOO_LARGE}")


def _most_bytes(stream: Stream) -> int:
    return len(stream) * (math.prod(stream.frames.frame_shape) * stream.dtype.itemsize + _MOST_HEADER_BYTES)


def _sampled_bytes(stream: Stream, camera: Camera) -> int:
    indices = np.unique(np.linspace(0, len(stream) - 1, _SAMPLED_PICTURES).astype(np.int64))
    sample = stream.replace(frames=stream.frames.select(indices), timestamps=None)
    # Damage is left for the writing to meet, which knows how to leave an episode out.
    with suppress(CorruptDataError, SourceNotFoundError), ThreadPoolExecutor(1) as pool:
        return sum(map(len, picture_pieces(sample, camera, pool))) * len(stream) // len(indices)
    return 0
