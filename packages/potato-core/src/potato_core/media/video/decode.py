"""Decoding chosen frames of a video file."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from potato_core.media.libraries import pyav
from potato_core.media.video.color import PixelConverter
from potato_core.media.video.decoder import UndecodableError, borrow_decoder
from potato_core.media.video.index.track import Track
from potato_core.media.video.packet_reader import PacketReader
from potato_core.model.errors import CorruptDataError
from potato_core.storage.source import Source


def packet_ranges(track: Track, frames: Sequence[int]) -> list[range]:
    """The packets that are needed to decode these frames. The frames must be sorted."""
    ranges: list[range] = []
    for entry, stop in zip(track.entries[frames].tolist(), track.stops[frames].tolist(), strict=True):
        start = max(entry, 0)
        if ranges and ranges[-1].start <= start <= ranges[-1].stop:
            ranges[-1] = range(ranges[-1].start, max(stop, ranges[-1].stop))
        else:
            ranges.append(range(start, stop))
    return ranges


def decoded_frames(
    source: Source, track: Track, frames: Sequence[int], context: str, held: Mapping[int, bytes] | None = None
) -> Iterator[tuple[int, Any, PixelConverter]]:
    """Each of the sorted `frames`, with its PyAV frame and a converter that the caller may use until the next."""
    packets = PacketReader(source, track, packet_ranges(track, frames), held)
    frame = frames[0]
    try:
        with borrow_decoder(track, frame) as decoder:
            for frame in frames:
                yield frame, decoder.decode(track, frame, packets), decoder.converter
    except (UndecodableError, pyav().FFmpegError) as error:
        reason = getattr(error, "strerror", error)
        raise CorruptDataError(
            f"{named(source, context)} is damaged: frame {frame} cannot be decoded ({reason}). "
            "Copy or download it again."
        ) from None


def named(source: Source, context: str) -> str:
    return f"{source.url} ({context})" if context else source.url
