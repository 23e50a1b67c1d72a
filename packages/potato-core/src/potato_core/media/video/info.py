"""What a video file really holds, whatever its dataset declares."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from potato_core.media.orientation import UPRIGHT, Orientation
from potato_core.media.video.decode import decoded_frames
from potato_core.media.video.index import track_of
from potato_core.storage.caches import MemoryCache
from potato_core.storage.source import Source

_BROWSER_CODECS = {"mp4": ("h264", "av1", "vp9"), "webm": ("vp8", "vp9", "av1")}


@dataclass(frozen=True)
class VideoInfo:
    """A video file's properties. `fps` is measured from the frames' times, and is 0 for fewer than two frames.

    `height` and `width` are those of the upright image, after `orientation`.
    """

    container: str
    codec: str
    pixel_format: str
    height: int
    width: int
    fps: Fraction
    num_frames: int
    has_audio: bool
    orientation: Orientation = UPRIGHT

    @property
    def plays_in_browser(self) -> bool:
        """Whether current Chrome and Firefox both play it as it is."""
        # The only orientation tag that both browsers are known to apply is a rotation without mirroring, in MP4.
        if self.orientation.mirrors or (self.orientation != UPRIGHT and self.container != "mp4"):
            return False
        return plays_in_browser(self.container, self.codec, self.pixel_format)


class PixelLayout(NamedTuple):
    pixel_format: str
    height: int
    width: int


# An entry is tiny, and most of its weight is its key.
_layouts = MemoryCache[PixelLayout]("video pixel layouts", 2 << 20, lambda layout: 512, survives_fork=True)


def info_at(source: Source, frame: int, context: str, upright: bool = True) -> VideoInfo:
    """Reads the file's index and decodes one frame."""
    track, (pixel_format, height, width) = track_of(source), layout_at(source, frame, context)
    height, width = track.orientation.size(height, width) if upright else (height, width)
    coding = track.container, track.coding.codec, pixel_format
    return VideoInfo(*coding, height, width, track.fps, len(track), track.has_audio, track.orientation)


def layout_at(source: Source, frame: int, context: str) -> PixelLayout:
    """A file's pixel format and stored size. A header can be wrong about them, so the first call decodes `frame`."""

    def decode() -> PixelLayout:
        track = track_of(source)
        if not len(track):
            return PixelLayout("", track.coding.height, track.coding.width)
        ((_, image, _),) = decoded_frames(source, track, [min(frame, len(track) - 1)], context)
        return PixelLayout(image.format.name, image.height, image.width)

    return _layouts.get(source.key, decode)


def plays_in_browser(container: str, codec: str, pixel_format: str) -> bool:
    return codec in _BROWSER_CODECS.get(container, ()) and pixel_format in ("yuv420p", "yuvj420p")
