"""Writing a video file, from images or from other videos' packets."""

import contextlib
import math
import os
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from potato_core.media.libraries import pyav
from potato_core.media.video.color import BT601_MATRIX, FULL_RANGE, LIMITED_RANGE, RGB_MATRIX, PixelConverter, frame_of
from potato_core.media.video.frames import VideoFrames
from potato_core.media.video.index import track_of
from potato_core.media.video.index.demuxer import video_stream
from potato_core.media.video.index.keyframes import starts_refresh
from potato_core.media.video.packet_copy import copy_key, decoding_delay, span_packets
from potato_core.media.video.packet_reader import PacketReader, packet_of
from potato_core.media.video.settings import VideoEncoding, VideoSettings
from potato_core.media.video.thread_priority import priority_kept
from potato_core.model.errors import IncompatibleError, OptionError, OutputError, PotatoError
from potato_core.model.indexing import Array

if TYPE_CHECKING:
    from typing_extensions import Self

_MUXERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
_DEFAULTS = VideoSettings()
_MAX_AV1_RATE = 240
_MAX_12_BIT_CODE = 4095


class VideoWriter:
    """Writes a local `.mp4`, `.mov`, `.mkv` or `.webm` file in which frame `k` is shown at `k / fps`.

    One writer either encodes images or copies packets. Use it in a `with` block: after an error, or if it was given
    no frames, there is no file.
    """

    def __init__(
        self, path: str | os.PathLike[str], fps: float | Fraction, settings: VideoSettings = _DEFAULTS
    ) -> None:
        self._path = Path(path).absolute()
        if self._path.suffix.lower() not in _MUXERS:
            raise OptionError(f"{path} is not a name for a video. End it with one of {', '.join(_MUXERS)}.")
        self._rate = _as_fraction(fps)
        self._time_base = 1 / self._rate
        self._settings = settings
        self._container: Any = None
        self._stream: Any = None
        self._holds = ""
        self._converter: Any = None
        self._wants_keyframe = False
        self._is_closed = False
        #: How many frames have been written so far.
        self.num_frames = 0

    def write(self, frames: Array) -> None:
        """Encode `(N, H, W, C)` images. The array may be reused once this returns."""
        if not len(frames):
            return
        with self._writing():
            if self._begins(f"{frames.dtype.name} images of shape {frames.shape[1:]}"):
                self._add_encoder(self._settings.resolve(frames.shape[1:], frames.dtype, str(self._path)), frames)
            pixel_format = self._stream.codec_context.pix_fmt
            if pixel_format == "gray12le" and frames.max() > _MAX_12_BIT_CODE:
                raise IncompatibleError(
                    f"{self._path} takes 12-bit codes, and was given {frames.max()}. Set depth_bits to 16."
                )
            for image in frames:
                # An encoder may keep a frame, so one that is not converted must not share the caller's memory.
                frame = frame_of(image.copy() if pixel_format == "rgb24" else image, pixel_format)
                frame = self._converter.convert(frame, pixel_format)
                frame.pts, frame.time_base = self.num_frames, self._time_base
                if self._wants_keyframe:
                    frame.pict_type, self._wants_keyframe = pyav().video.frame.PictureType.I, False
                self._encode(frame)
                self.num_frames += 1

    def start_group(self) -> None:
        """Make the next frame a keyframe at which the file can be cut, as at the start of an episode."""
        self._wants_keyframe = True

    def copy(self, frames: VideoFrames) -> None:
        """Append a span's packets. Its `copy_key` must not be None, and must equal that of the spans before it."""
        if not len(frames):
            return
        with self._writing():
            if (key := copy_key(frames)) is None:
                raise IncompatibleError(f"these frames of {frames.url} cannot be copied as packets. Encode them.")
            track, shown = track_of(frames.source), span_packets(frames)
            if self._begins(f"packets of {key}"):
                with video_stream(frames.source, track.container) as template:
                    self._stream = self._container.add_stream_from_template(template, opaque=True)
                self._stream.time_base = self._time_base
            first, delay = int(shown[0]), decoding_delay(frames)
            reader = PacketReader(frames.source, track, [range(first, first + len(shown))])
            for offset, position in enumerate(np.argsort(shown).tolist()):
                packet = packet_of(data := reader[first + offset])
                packet.stream, packet.time_base = self._stream, self._time_base
                packet.pts, packet.dts = self.num_frames + position, self.num_frames + offset - delay
                # The start of an intra refresh is not marked as a keyframe, since a trainer that seeks to it would get
                # a later frame.
                packet.is_keyframe = bool(track.packets.is_key[first + offset]) and not starts_refresh(
                    track.coding, data
                )
                self._mux([packet])
            self.num_frames += len(shown)

    def close(self) -> None:
        """Finish the file."""
        if self._container is not None:
            with self._writing():
                if self._converter is not None:
                    self._encode(None)
                self._container.close()
        self._container = self._stream = None
        self._is_closed = True

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.close()
        else:
            self._discard()

    def _begins(self, content: str) -> bool:
        """Open the file for its first content, and return whether it did. Later content must be of the same kind."""
        if self._holds:
            if content != self._holds:
                raise IncompatibleError(
                    f"{self._path} holds {self._holds}, and cannot take {content}. Start a new file."
                )
            return False
        muxer = _MUXERS[self._path.suffix.lower()]
        options = {"movflags": "+faststart"} if muxer in ("mp4", "mov") else {}
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._container = pyav().open(str(self._path), "w", muxer, container_options=options)
        self._holds = content
        return True

    def _add_encoder(self, encoding: VideoEncoding, frames: Array) -> None:
        # SVT-AV1 prints its whole configuration unless this is set, and has no option to stop that.
        os.environ.setdefault("SVT_LOG", "1")
        self._converter = PixelConverter()
        self._stream = self._container.add_stream(encoding.encoder, self._rate, options=dict(encoding.options))
        context = self._stream.codec_context
        context.height, context.width, context.pix_fmt = frames.shape[1], frames.shape[2], encoding.pixel_format
        context.time_base = self._time_base
        context.thread_count, context.thread_type = self._settings.threads, "AUTO"
        if encoding.codec == "av1":
            # AV1 gets no colour tags, as in LeRobot's files, so that the two can be concatenated.
            context.framerate = min(self._rate, Fraction(_MAX_AV1_RATE))
        elif encoding.is_lossy:
            # Without tags, a browser would assume BT.709 for a large video.
            context.colorspace, context.color_range = BT601_MATRIX, LIMITED_RANGE
        elif frames.shape[3] == 3:
            context.colorspace, context.color_range = RGB_MATRIX, FULL_RANGE
        with priority_kept():
            self._container.start_encoding()

    def _encode(self, frame: Any) -> None:
        packets = self._stream.encode(frame)
        for packet in packets:
            # No encoder here reorders frames, and x265 leaves `dts` undefined in a very short clip.
            packet.dts = packet.pts
        self._mux(packets)

    def _mux(self, packets: Iterable[Any]) -> None:
        for packet in packets:
            # Without a duration, the edit list of an MP4 file would hide its last frame.
            packet.duration = 1
            self._container.mux(packet)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        if self._is_closed:
            raise OutputError(f"{self._path} is closed, and takes no more frames. Start a new file.")
        try:
            yield
        except BaseException as error:
            self._discard()
            if isinstance(error, PotatoError) or not isinstance(error, OSError | ValueError | pyav().FFmpegError):
                raise
            next_step = (
                "Check the folder and its free space."
                if isinstance(error, OSError)
                else "Choose another codec, or upgrade av."
            )
            reason = getattr(error, "strerror", None) or error
            raise OutputError(f"{self._path} cannot be written: {reason}. {next_step}") from None

    def _discard(self) -> None:
        container, self._container, self._stream, self._is_closed = self._container, None, None, True
        if container is not None:
            with contextlib.suppress(OSError, pyav().FFmpegError):
                container.close()
            with contextlib.suppress(OSError):
                self._path.unlink()


def _as_fraction(fps: float | Fraction) -> Fraction:
    if not (math.isfinite(fps) and 1e-3 <= fps <= 1e5):
        raise OptionError(f"{fps} is not a frame rate for video. Give a positive number of frames a second.")
    # The numerator becomes the file's timescale, so it must stay small.
    return Fraction(fps if isinstance(fps, Fraction) else float(fps)).limit_denominator(max(1, int(1e6 / max(fps, 1))))
