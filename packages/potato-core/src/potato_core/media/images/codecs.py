"""Single image files: recognising, decoding and encoding them."""

import re
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from potato_core.media.images import png, tiff
from potato_core.media.images.exif import exif_orientation
from potato_core.media.libraries import simplejpeg
from potato_core.media.orientation import UPRIGHT
from potato_core.model.errors import CorruptDataError, IncompatibleError, OptionError, UnsupportedError
from potato_core.model.frames import ImageCodec
from potato_core.model.indexing import Array
from potato_core.model.limits import Limit
from potato_core.storage.accidents import diagnose

ImageData: TypeAlias = bytes | bytearray | memoryview | Array

_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
# How WebP, GIF, BMP, AVIF, HEIF, JPEG XL, JPEG 2000, OpenEXR and QOI files start.
_OTHER_IMAGE = re.compile(
    rb"RIFF....WEBP|GIF8|BM....\0\0\0\0|....ftyp(avif|hei[cx]|mif1)|\xff\x0a|\0\0\0\x0c(jP  |JXL )|v/1\x01|qoif",
    re.DOTALL,
)
_JPEG_SPACES = {(1, False): "GRAY", (3, False): "RGB", (3, True): "BGR", (4, False): "RGBA", (4, True): "BGRA"}
# Pillow reports a bad header as a SyntaxError.
_DECODING_ERRORS = (ValueError, OSError, SyntaxError, LookupError, TypeError, EOFError, OverflowError, struct.error)
_ENCODABLE: dict[str, dict[str, tuple[int, ...]]] = {
    "jpeg": {"uint8": (1, 3)},
    "png": {"uint8": (1, 2, 3, 4), "uint16": (1, 2, 3, 4)},
    "tiff": {"uint8": (1, 3, 4), "uint16": (1,), "int32": (1,), "float32": (1,)},
}


class ImageHeader(NamedTuple):
    """What an image file's header states."""

    codec: ImageCodec
    shape: tuple[int, int, int]
    dtype: np.dtype[Any]


def sniff_picture(data: ImageData) -> ImageCodec | None:
    """The kind of image file that starts with these bytes, of which 8 suffice."""
    start = bytes(data[:8])
    if start.startswith(_JPEG_START):
        return "jpeg"
    if start == png.SIGNATURE:
        return "png"
    return "tiff" if start.startswith(tiff.SIGNATURES) else None


def image_header(data: ImageData, where: str, *, upright: bool = True) -> ImageHeader:
    """The codec, shape and dtype that `decode_picture` would give. `where` names the image in an error."""
    codec, view = sniff_picture(data), as_buffer(data)
    if codec is None:
        if len(view) and (accident := diagnose(bytes(view[:256]))):
            raise CorruptDataError(f"{where} {accident}")
        if _OTHER_IMAGE.match(bytes(view[:16])):
            raise UnsupportedError(f"{where} is an image, but not a JPEG, PNG or TIFF one. Convert it to one of them.")
        # Show only the first four bytes, since a dataset can name any file and the viewer displays this message.
        seen = f"starts with {bytes(view[:4])!r}" if len(view) else "is empty"
        raise CorruptDataError(f"{where} is not a JPEG, PNG or TIFF image: it {seen}. Copy or download it again.")
    try:
        if codec == "jpeg":
            height, width, space, _ = simplejpeg().decode_jpeg_header(view)
            shape, dtype = (height, width, 1 if space == "Gray" else 3), np.dtype(np.uint8)
        else:
            shape, dtype = png.layout(view) if codec == "png" else tiff.layout(view)
        if 0 in shape:
            raise ValueError("it has no pixels")
    except _DECODING_ERRORS as error:
        raise _damaged(where, codec, error) from None
    Limit.PIXELS.check(shape[0] * shape[1], where)
    orientation = exif_orientation(view) if upright else UPRIGHT
    return ImageHeader(codec, (*orientation.size(*shape[:2]), shape[2]), dtype)


def trim_picture(data: ImageData) -> bytes:
    """The image file without trailing zeros, which formats such as HDF5 add to make all rows equally long."""
    # Trailing zeros may be part of a TIFF file.
    return bytes(data) if sniff_picture(data) == "tiff" else bytes(data).rstrip(b"\0")


def check_complete(data: bytes, where: str) -> None:
    """Raise for a trimmed image file that is cut off or fails its checksums, without decoding where possible."""
    codec = sniff_picture(data)
    if codec == "png":
        try:
            png.checked_chunks(memoryview(data))
        except ValueError as error:
            raise _damaged(where, codec, error) from None
    elif not (codec == "jpeg" and data.endswith(_JPEG_END)):
        decode_picture(data, where)


def decode_picture(
    data: ImageData,
    where: str,
    *,
    out: Array | None = None,
    channels: int | None = None,
    swap_channels: bool = False,
    upright: bool = True,
) -> Array:
    """The `(H, W, C)` pixels as stored, with no colour management or alpha blending. Zero padding is ignored.

    `channels` converts between grey, RGB and RGBA. `out` is a C-contiguous array of the right shape and dtype to fill.
    `upright=False` ignores the Exif orientation of a JPEG or PNG file.
    """
    if (
        out is not None
        and channels == out.shape[-1]
        and not decode_jpegs_into([as_buffer(data)], out[None], swap_channels)
    ):
        return out
    codec, (height, width, stored_channels), dtype = image_header(data, where, upright=upright)
    shape = (height, width, channels or stored_channels)
    if out is not None and (out.shape, out.dtype) != (shape, dtype):
        raise IncompatibleError(
            f"{where} is {dtype} with shape {shape}, where {out.dtype} with shape {out.shape} is expected. "
            "Correct what the dataset declares; if its images differ in size, resize the stream."
        )
    try:
        if codec == "jpeg":
            image = simplejpeg().decode_jpeg(as_buffer(data), "GRAY" if 1 in (stored_channels, channels) else "RGB")
        else:
            image = (png if codec == "png" else tiff).decode(as_buffer(data))
    except _DECODING_ERRORS as error:
        raise _damaged(where, codec, error) from None
    if upright:
        image = exif_orientation(as_buffer(data)).apply(image)
    image = _with_channels(image, shape[2])
    if swap_channels and shape[2] >= 3:
        image = image[..., [2, 1, 0, 3][: shape[2]]]
    if out is None:
        return np.require(image, requirements=["C", "W"])
    out[...] = image
    return out


def encode_picture(picture: Array, codec: ImageCodec, *, quality: int = 95) -> bytes:
    """An image file of `(H, W, C)` or `(H, W)` pixels. PNG and TIFF are exact; `quality` is for JPEG."""
    if codec not in _ENCODABLE:
        raise OptionError(f"{codec!r} is not an image codec. Use jpeg, png or tiff.")
    picture = np.ascontiguousarray(np.atleast_3d(picture), picture.dtype.newbyteorder("="))
    fits = [name for name, kinds in _ENCODABLE.items() if picture.shape[2] in kinds.get(picture.dtype.name, ())]
    if codec not in fits or picture.ndim != 3 or not picture.size:
        next_step = f"Use {' or '.join(fits)}." if fits and codec not in fits else "Store it as a plain array."
        raise IncompatibleError(f"{codec} cannot hold a {picture.dtype} image of shape {picture.shape}. {next_step}")
    if codec != "jpeg":
        return png.encode(picture) if codec == "png" else tiff.encode(picture)
    if not 1 <= quality <= 100:
        raise OptionError(f"the JPEG quality is {quality}. Use 1 to 100.")
    space, sampling = ("GRAY", "Gray") if picture.shape[2] == 1 else ("RGB", "444")
    return simplejpeg().encode_jpeg(picture, quality, space, sampling, fastdct=False)


def decode_jpegs_into(files: Sequence[bytes | memoryview], out: Array, swap_channels: bool) -> list[int]:
    """The fast path that decodes JPEG files straight into `(N, H, W, C)`, without parsing their headers twice.

    Returns the positions of the files that still need `decode_picture`: those that are not JPEG, have another size, are
    rotated or are damaged.
    """
    shape = out.shape[1:]
    space = _JPEG_SPACES.get((shape[-1], swap_channels))
    if space is None or out.dtype != np.uint8 or not out.flags.c_contiguous:
        return list(range(len(files)))
    decode, left = simplejpeg().decode_jpeg, []
    for place, data in enumerate(files):
        try:
            if not is_upright_jpeg(data) or decode(data, space, buffer=out[place]).shape != shape:
                left.append(place)
        except ValueError:
            left.append(place)
    return left


def is_upright_jpeg(data: bytes | memoryview) -> bool:
    return data[:3] == _JPEG_START and exif_orientation(data) is UPRIGHT


def _with_channels(image: Array, channels: int) -> Array:
    stored = image.shape[2]
    if stored == channels:
        return image
    colour = image[..., : 3 if stored >= 3 else 1]
    if channels < 3 <= stored:
        colour = np.rint(colour @ np.array([[0.299], [0.587], [0.114]])).astype(image.dtype)
    elif stored < 3 <= channels:
        colour = np.repeat(colour, 3, axis=2)
    if channels in (1, 3):
        return colour
    opaque = 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max
    alpha = image[..., -1:] if stored in (2, 4) else np.full_like(image[..., :1], opaque)
    return np.concatenate([colour, alpha], axis=2)


def as_buffer(data: ImageData) -> memoryview:
    return np.ascontiguousarray(data).data if isinstance(data, np.ndarray) else memoryview(data)


def _damaged(where: str, codec: str, error: Exception) -> CorruptDataError:
    reason = "it is cut off" if isinstance(error, struct.error) else error
    return CorruptDataError(f"{where} is a damaged {codec.upper()} image ({reason}). Copy or download it again.")
