"""Streams that are stored as video."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from potato_core.media.images.scaler import scaler_for
from potato_core.media.libraries import pyav
from potato_core.media.orientation import UPRIGHT, Orientation
from potato_core.media.video.color import PixelConverter, is_deep_grey, is_grey
from potato_core.media.video.decode import decoded_frames, named, packet_digests, packet_ranges
from potato_core.media.video.index import track_of
from potato_core.media.video.index.track import Track, is_gapless
from potato_core.media.video.info import PixelLayout, VideoInfo, info_at, layout_at
from potato_core.media.video.packet_reader import PacketReader, packet_numbers, read_packets
from potato_core.model.clock import has_own_rate
from potato_core.model.errors import CorruptDataError, UnsupportedError
from potato_core.model.frames import Frames, SelectedFrames, decodes_like, places_by_index
from potato_core.model.indexing import Array, Indices, is_run
from potato_core.storage.source import Source

# Python's overhead for each packet that is held in memory.
_BYTES_A_PACKET = 128
_SAME_RATE = 0.02


class VideoFrames(Frames):
    """`count` frames of a video file from `start` on, in presentation order. The constructor reads nothing.

    Colour video gives uint8 RGB. Grey video of more than 8 bits gives its stored values, as uint16 with one channel.

    Args:
        count: None for all the frames up to the end.
        context: What the frames are, for errors: "episode 3, camera top".
        shape: The declared `(H, W, C)`, which saves a read. A file that differs is an error when it is decoded.
        lookup: The real value of each grey code, such as depth in metres.
        grey: Give one channel, whatever the file has.
        link: The absolute http(s) URL of the file as its dataset wrote it, which a browser may be given.
        upright: Apply the file's rotation tag. `shape` is then that of the rotated image.
        listed: The frame count and the rate that the dataset gives the whole file. A file with that duration but
            another frame count has another rate. Its frames do not match the rows, so reading it is an error.
            If it only lacks the last frame, the others can be read.
    """

    def __init__(
        self,
        source: Source,
        start: int = 0,
        count: int | None = None,
        *,
        context: str = "",
        shape: tuple[int, int, int] | None = None,
        lookup: Array | None = None,
        grey: bool = False,
        link: str | None = None,
        upright: bool = True,
        listed: tuple[int, float] | None = None,
    ) -> None:
        self.source = source
        self.start = start
        self.lookup = lookup
        self.link = link
        self.upright = upright
        self._listed = listed
        self._count = count
        self._context = context
        self._shape = self._seen_shape = shape
        self._grey = grey or lookup is not None or (shape is not None and shape[2] == 1)
        self._held: Mapping[int, bytes] | None = None

    def __len__(self) -> int:
        return len(self._track()) - self.start if self._count is None else self._count

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        if self._shape is not None:
            return self._shape
        pixel_format, height, width = self._layout()
        return *self._orientation.size(height, width), 1 if self._grey or is_deep_grey(pixel_format) else 3

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.lookup is not None:
            return self.lookup.dtype
        is_declared_colour = self._shape is not None and not self._grey
        return np.dtype(np.uint8 if is_declared_colour or not is_deep_grey(self._layout().pixel_format) else np.uint16)

    @property
    def url(self) -> str:
        return self.source.url

    @property
    def encoding(self) -> str:
        return track_of(self.source).coding.codec

    @property
    def fps(self) -> Fraction:
        """The whole file's mean frame rate, computed from its index. 0 for fewer than two frames."""
        return track_of(self.source).fps

    @property
    def info(self) -> VideoInfo:
        """The codec, size and rate of the whole file."""
        return info_at(self.source, max(self.start, 0), self._context, self.upright)

    def times(self) -> Array:
        """When each frame is shown, in seconds on the file's own clock."""
        return self._track().times[self.start : self.start + len(self)].copy()

    def elapsed(self) -> Array:
        """Each frame's time in seconds: since the start of the file if `start` is 0, or else since the first of these.

        A file whose first frame comes late keeps that offset.
        """
        track, times = self._track(), self.times()
        if self.start or len(times) < 2:
            return times - times[:1]
        # Without an edit list, B-frames delay every timestamp, so that the first frame only seems to come late.
        delay = int((track.shown - track.shown[0] - np.arange(len(track))).max()) * (times[1] - times[0])
        return times - times[0] if times[0] <= 1.01 * delay else times

    def is_gapless(self) -> bool:
        """Whether the timestamps show that no frame was dropped up to the last of these frames."""
        return is_gapless(self.elapsed())

    def verify_span(self) -> None:
        """Raise unless the file has all these frames and their bytes. Only its index is read."""
        track = self._track()
        shown = track.shown[self.start : self.start + len(self)]
        needed = int((track.packets.offsets[shown] + track.packets.sizes[shown]).max(initial=0))
        if needed > self.source.size:
            raise CorruptDataError(
                f"{self._name} is cut off: it has {self.source.size:,} bytes, and {needed:,} are needed. "
                "Copy or download it again."
            )

    def read_frame(self, index: int) -> Array:
        out = np.empty((1, *self.frame_shape), self.dtype)
        self.read_into(np.array([index], np.int64), out)
        return out[0]

    def read_into(self, indices: Indices, out: Array) -> None:
        self.scatter_into(indices, list(out))

    def scatter_into(self, indices: Indices, outs: Sequence[Array]) -> None:
        if not (places := places_by_index((self.start + indices).tolist())):
            return
        track = self._track(max(places))
        for frame, image, converter in decoded_frames(self.source, track, sorted(places), self._context, self._held):
            out = outs[places[frame][0]]
            pixels = self._upright_pixels(track, frame, image, converter, out.shape, out.dtype)
            for place in places[frame]:
                outs[place][...] = pixels
            # Freeing it before the next is decoded lets the allocator reuse its memory instead of mapping more.
            del pixels

    def scatter_resized(self, indices: Sequence[int], outs: Sequence[Array]) -> None:
        """Like `scatter_into`, but resizes 8-bit colour frames to the size of `outs`."""
        track, places = self._track(), places_by_index([self.start + index for index in indices])
        shape = self._seen_shape = self._seen_shape or self.frame_shape
        scaler, is_turned = scaler_for(shape[:2], outs[0].shape[:2]), self.upright and any(track.orientation)
        for frame, image, converter in decoded_frames(self.source, track, sorted(places), self._context, self._held):
            first, *repeats = places[frame]
            try:
                pixels = None if is_turned else converter.rgba(image, shape[0], shape[1])
            except pyav().FFmpegError:
                pixels = None
            if pixels is None:
                scaler.fill(self._upright_pixels(track, frame, image, converter, shape, outs[first].dtype))
            scaler.scale_into(outs[first], pixels)
            del pixels
            for place in repeats:
                outs[place][...] = outs[first]

    def content_keys(self, indices: Indices) -> list[bytes] | None:
        if not decodes_like(type(self), VideoFrames):
            return None
        track, frames = self._track(), (self.start + indices).tolist()
        lookup = None if self.lookup is None else hashlib.sha256(self.lookup.tobytes()).digest()
        facts = (track.coding, self._orientation, self._shape, self._grey, lookup, pyav().__version__)
        packets = PacketReader(self.source, track, packet_ranges(track, sorted(frames)), self._held)
        needs = zip(track.entries[frames].clip(0).tolist(), track.shown[frames].tolist(), strict=True)
        return packet_digests(list(needs), packets, repr(facts).encode())

    def stored_frame_bytes(self) -> int:
        track = self._track()
        return int(track.packets.sizes[track.shown[self.start : self.start + len(self)]].mean()) + _BYTES_A_PACKET

    def group_starts(self) -> Indices:
        entries = self._track().entries[self.start : self.start + len(self)]
        return np.flatnonzero(np.diff(entries, prepend=-2)).astype(np.int64)

    def select(self, indices: Indices) -> Frames:
        if not is_run(indices):
            return SelectedFrames(self, indices)
        span = copy.copy(self)
        span.start, span._count = self.start + int(indices[0]), len(indices)
        return span

    def fetch(self, indices: Indices) -> Frames:
        track = self._track()
        ranges = packet_ranges(track, sorted({self.start + index for index in indices.tolist()}))
        numbers = packet_numbers(ranges)
        # Skip the packets beyond the end of a truncated file. Reading a frame that needs one reports the error.
        numbers = numbers[track.packets.offsets[numbers] + track.packets.sizes[numbers] <= self.source.size]
        fetched = copy.copy(self)
        fetched._held = read_packets(self.source, track, numbers)
        return fetched.select(indices)

    @property
    def _name(self) -> str:
        return named(self.source, self._context)

    @property
    def _orientation(self) -> Orientation:
        return track_of(self.source).orientation if self.upright else UPRIGHT

    def _track(self, last: int | None = None) -> Track:
        """The file's index, checked to have these frames. `last` is the last frame needed, if not all are."""
        track = track_of(self.source)
        if self._listed is not None and len(track) != self._listed[0]:
            self._require_rate(track, *self._listed)
        stop = self.start + (self._count or 0)
        if (
            self._listed is not None
            and len(track) + 1 == stop == self._listed[0]
            and is_gapless(track.times - track.times[:1])
        ):
            if last is not None and last < len(track):
                return track
            raise CorruptDataError(f"{self._name} has {len(track):,} frames, and lacks the last. Copy it again.")
        if not 0 <= self.start <= stop <= len(track):
            raise CorruptDataError(
                f"{self._name} has {len(track):,} frames, and frames {self.start:,} to {max(self.start, stop - 1):,} "
                "are needed. The video is cut short or the dataset's metadata is wrong: copy it again, or correct that."
            )
        return track

    def _require_rate(self, track: Track, count: int, fps: float) -> None:
        rate = float(track.fps)
        if (
            rate
            and abs(rate - fps) > _SAME_RATE * fps
            and has_own_rate(len(track), len(track) / rate, count, count / fps)
        ):
            raise CorruptDataError(
                f"{self._name} has {len(track):,} frames at {rate:g} fps, where the dataset has {count:,} at {fps:g}. "
                f"Encode it again at the dataset's rate, with: ffmpeg -i IN -vf fps={fps:g} OUT"
            )

    def _layout(self) -> PixelLayout:
        return layout_at(self.source, max(self.start, 0), self._context)

    def _upright_pixels(
        self, track: Track, frame: int, image: Any, converter: PixelConverter, shape: tuple[int, ...], dtype: Any
    ) -> Array:
        """A decoded frame's pixels, rotated upright. Raises unless they have this shape and dtype."""
        orientation = track.orientation if self.upright else UPRIGHT
        pixels = orientation.apply(self._pixels(image, converter))
        if (pixels.shape, pixels.itemsize) != (shape, dtype.itemsize):
            turned = ", once its rotation tag is applied" if orientation.transposes else ""
            raise CorruptDataError(
                f"{self._name} has {pixels.dtype} images of shape {pixels.shape} at frame {frame}{turned}, where "
                f"{dtype} of shape {shape} is expected. Correct what the dataset declares."
            )
        return pixels

    def _pixels(self, image: Any, converter: PixelConverter) -> Array:
        pixel_format = image.format.name
        if self.lookup is not None:
            if not is_grey(pixel_format) or len(self.lookup) != 1 << image.format.components[0].bits:
                raise CorruptDataError(
                    f"{self._name} is {pixel_format} video, where grey with {len(self.lookup):,} levels is expected. "
                    "Correct what the dataset declares."
                )
            return self.lookup.take(converter.grey(image), mode="clip")
        try:
            return converter.grey(image) if self._grey or is_deep_grey(pixel_format) else converter.rgb(image)
        except pyav().FFmpegError as error:
            raise UnsupportedError(
                f"{self._name} has {pixel_format} colours that cannot be converted ({error.strerror}). "
                "Encode it again as yuv420p."
            ) from None
