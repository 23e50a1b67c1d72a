"""The settings for writing video, and the encoder options that they translate to."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from potato_core.media.video.info import plays_in_browser
from potato_core.model.errors import IncompatibleError, OptionError
from potato_core.model.naming import suggest_names


class _Codec(NamedTuple):
    encoder: str
    crf: int
    crfs: range
    preset: str
    presets: tuple[str, ...]
    sides: range


_NAMED = ("ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "slower", "veryslow")
_CODECS = {
    "av1": _Codec("libsvtav1", 30, range(1, 64), "12", tuple(map(str, range(14))), range(4, 8705)),
    "h264": _Codec("libx264", 23, range(1, 52), "veryfast", _NAMED, range(1, 16385)),
    "hevc": _Codec("libx265", 28, range(52), "medium", _NAMED, range(16, 16385)),
    "vp9": _Codec("libvpx-vp9", 31, range(64), "5", tuple(map(str, range(9))), range(1, 16385)),
    "ffv1": _Codec("ffv1", 0, range(0), "", (), range(1, 16385)),
}
_LOSSLESS_RGB = {"h264": "rgb24", "hevc": "gbrp", "vp9": "gbrp", "ffv1": "bgr0"}
_MAX_AV1_PARALLELISM = 6
# Lossless x265 sometimes gives wrong pixels if the image is only one block wide, so narrow images get smaller blocks.
_HEVC_BLOCKS = (64, 32, 16)


@dataclass(frozen=True)
class VideoEncoding:
    """How images of one shape and dtype will be encoded."""

    codec: str
    encoder: str
    pixel_format: str
    options: dict[str, str]
    is_lossy: bool

    @property
    def plays_in_browser(self) -> bool:
        """Whether browsers play it, in an MP4 file."""
        return plays_in_browser("mp4", self.codec, self.pixel_format)


@dataclass(frozen=True)
class VideoSettings:
    """The defaults are LeRobot's. Images with one channel are always kept exactly, in HEVC or FFV1.

    Attributes:
        codec: `av1`, `h264`, `hevc`, `vp9` or `ffv1`.
        crf: Lower is better and larger. None for the codec's usual value.
        lossless: Keep every RGB value exactly. FFV1 always does, and AV1 cannot.
        preset: The encoder's preset, which trades speed against file size.
        threads: 0 leaves the number to the encoder.
        depth_bits: 12 for uint16 codes up to 4095, in HEVC as LeRobot stores depth; 16 for any uint16, in FFV1.
    """

    codec: str = "av1"
    crf: int | None = None
    lossless: bool = False
    keyframe_interval: int = 2
    preset: str | None = None
    threads: int = 0
    depth_bits: int = 12

    def __post_init__(self) -> None:
        if self.codec not in _CODECS:
            near = suggest_names(self.codec, _CODECS)
            raise OptionError(
                f"{self.codec!r} is not a video codec that Potato writes. {near}Use {', '.join(_CODECS)}."
            )
        codec = _CODECS[self.codec]
        if self.crf is not None and (self.lossless or not codec.crfs):
            raise OptionError("lossless video has no quality to choose. Leave out crf.")
        if self.crf is not None and self.crf not in codec.crfs:
            raise OptionError(f"{self.codec} has no crf {self.crf}. Use {codec.crfs[0]} to {codec.crfs[-1]}.")
        if self.preset is not None and self.preset not in codec.presets:
            raise OptionError(f"{self.codec} has no preset {self.preset!r}. Use {', '.join(codec.presets) or 'none'}.")
        if self.keyframe_interval < 1 or self.threads < 0 or self.depth_bits not in (12, 16):
            raise OptionError(f"{self} needs a keyframe_interval from 1, threads from 0 and depth_bits of 12 or 16.")

    def resolve(self, shape: tuple[int, ...], dtype: DTypeLike, where: str) -> VideoEncoding:
        """The encoding for `(H, W, C)` images. Errors name them as `where`. No codec library is loaded."""
        name, pixel_format = self._choose(shape, np.dtype(dtype), where)
        codec = _CODECS[name]
        if not all(side in codec.sides for side in shape[:2]):
            raise IncompatibleError(
                f"{where} is {shape[1]}x{shape[0]}, and {name} needs sides of {codec.sides[0]} to {codec.sides[-1]:,} "
                "pixels. Resize it, or choose another codec."
            )
        is_lossy = pixel_format.startswith("yuv")
        if name == "hevc" and not is_lossy and shape[1] <= _HEVC_BLOCKS[-1]:
            raise IncompatibleError(
                f"{where} is {shape[1]} pixels wide, and hevc keeps images exactly only from {_HEVC_BLOCKS[-1] + 1}. "
                "Resize it, or choose the codec ffv1."
            )
        encoder = "libx264rgb" if pixel_format == "rgb24" else codec.encoder
        return VideoEncoding(name, encoder, pixel_format, self._options(name, is_lossy, shape), is_lossy)

    def _choose(self, shape: tuple[int, ...], dtype: np.dtype[Any], where: str) -> tuple[str, str]:
        kind = (dtype.name, *shape[2:])
        if kind == ("uint16", 1) and self.depth_bits == 16:
            return "ffv1", "gray16le"
        if kind in (("uint16", 1), ("uint8", 1)):
            return "ffv1" if self.codec == "ffv1" else "hevc", "gray" if dtype == np.uint8 else "gray12le"
        if kind != ("uint8", 3):
            raise IncompatibleError(
                f"{where} has {dtype} images of shape {shape}, and video holds uint8 RGB, or one channel of uint8 or "
                "uint16. Drop it, or write a format that stores arrays."
            )
        if self.lossless or self.codec == "ffv1":
            if self.codec not in _LOSSLESS_RGB:
                raise OptionError(f"av1 cannot keep {where} exactly. Choose the codec {', '.join(_LOSSLESS_RGB)}.")
            return self.codec, _LOSSLESS_RGB[self.codec]
        if shape[0] % 2 == shape[1] % 2 == 0:
            return self.codec, "yuv420p"
        if self.codec == "av1":
            raise IncompatibleError(
                f"{where} is {shape[1]}x{shape[0]}, and av1 needs an even width and height. "
                "Choose the codec h264, or resize it."
            )
        return self.codec, "yuv444p"

    def _options(self, name: str, is_lossy: bool, shape: tuple[int, ...]) -> dict[str, str]:
        codec = _CODECS[name]
        preset = (self.preset if name == self.codec else None) or codec.preset
        options = {"g": str(self.keyframe_interval)}
        if is_lossy:
            options["crf"] = str(codec.crf if self.crf is None else self.crf)
        if name == "av1":
            parallelism = {"svtav1-params": f"lp={min(self.threads, _MAX_AV1_PARALLELISM)}"} if self.threads else {}
            return {**options, "preset": preset, **parallelism}
        if name == "h264":
            # Without B-frames, a file can be cut after any frame.
            return {**options, "preset": preset, "bf": "0", "forced-idr": "1", **({} if is_lossy else {"qp": "0"})}
        if name == "hevc":
            parameters = f"log-level=none:open-gop=0:bframes=0:info=0:lossless={int(not is_lossy)}"
            if not is_lossy and shape[1] <= _HEVC_BLOCKS[0]:
                parameters += f":ctu={next(block for block in _HEVC_BLOCKS if block < shape[1])}"
            parameters += f":pools={self.threads}" if self.threads else ""
            return {**options, "preset": preset, "forced-idr": "1", "x265-params": parameters}
        if name == "vp9":
            return {**options, "cpu-used": preset, "row-mt": "1", "lossless": str(int(not is_lossy))}
        # Level 3 adds checksums, but splits an image into slices, which fails on a very small one.
        return {"g": "1", **({"level": "3", "slicecrc": "1"} if min(shape[:2]) >= 16 else {})}
