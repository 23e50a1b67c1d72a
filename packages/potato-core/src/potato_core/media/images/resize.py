"""Resizing images."""

import operator
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from potato_core.media.images.codecs import decode_picture, is_upright_jpeg
from potato_core.media.images.scaler import Size, scaler_for
from potato_core.media.libraries import pillow, simplejpeg
from potato_core.model.arguments import require_choice
from potato_core.model.errors import OptionError
from potato_core.model.indexing import Array
from potato_core.model.limits import Limit
from potato_core.model.stream import Modality

# A JPEG file is decoded at a reduced size only if that keeps at least this many pixels on each side, and this multiple
# of the wanted size. The result is then nearly the same as from the full image.
_MIN_REDUCED_SIDE, _MIN_REDUCED_RATIO = 256, 1.5


def resize(image: Any, size: Sequence[int], *, modality: Modality = "color") -> Array:
    """Resize exactly as the loader, views and exports do, so that images at inference match those in training.

    Args:
        image: Pixels of shape `(H, W)` or `(..., H, W, C)`, or the bytes of a JPEG, PNG or TIFF file.
        size: `(height, width)`.
        modality: `color` is antialiased. `depth` and `other`, as for masks, take the nearest pixel.

    >>> resize(np.full((480, 640, 3), 7, np.uint8), (1, 2)).tolist()
    [[[7, 7, 7], [7, 7, 7]]]
    """
    size = checked_size(size)
    require_choice("modality", modality, get_args(Modality))
    if isinstance(image, bytes | bytearray | memoryview):
        data, out = bytes(image), np.empty((*size, 3), np.uint8)
        if modality == "color" and not resize_jpegs_into([data], None, out[None], swap_channels=False):
            return out
        image = decode_picture(data, "the image to resize", channels=3 if modality == "color" else None)
    pixels = np.asarray(image)
    if pixels.ndim == 2:
        return resize(pixels[..., None], size, modality=modality)[..., 0]
    if pixels.ndim < 3 or pixels.shape[-1] > 4 or 0 in pixels.shape[-3:] or pixels.dtype.kind not in "biuf":
        raise OptionError(
            f"the image to resize is {pixels.dtype} of shape {pixels.shape}. "
            "Give numbers of shape (H, W) or (..., H, W, C), with up to 4 channels, which come last."
        )
    out = np.empty((*pixels.shape[:-3], *size, pixels.shape[-1]), pixels.dtype)
    for place in np.ndindex(pixels.shape[:-3]):
        resize_into(pixels[place], out[place], nearest=modality != "color")
    return out


def checked_size(size: Sequence[int]) -> Size:
    try:
        height, width = map(operator.index, size)
    except (TypeError, ValueError):
        height = width = 0
    if min(height, width) < 1 or height * width > Limit.PIXELS.maximum:
        raise OptionError(f"a size is (height, width) in pixels, such as (224, 224), and {size!r} was given.")
    return height, width


def resize_image(image: Array, height: int, width: int, *, nearest: bool = False) -> Array:
    """An `(H, W, C)` image at another size, by antialiased bilinear filtering, as torchvision does by default.

    Use `nearest` for depth and masks, where blending two pixels would invent a value.
    """
    out = np.empty((*checked_size((height, width)), image.shape[2]), image.dtype)
    resize_into(image, out, nearest=nearest)
    return out


def resize_into(image: Array, out: Array, *, nearest: bool = False) -> None:
    """Like `resize_image`, but writes into `out`, and takes the size from it."""
    height, width, channels = out.shape
    if nearest or image.dtype == bool or image.shape == out.shape:
        out[...] = image.take(_centres(image.shape[0], height), 0).take(_centres(image.shape[1], width), 1)
    elif image.dtype == np.uint8 and channels == 3:
        scaler = scaler_for((image.shape[0], image.shape[1]), (height, width))
        scaler.fill(image)
        scaler.scale_into(out)
    else:
        # Resize one channel at a time, or Pillow would treat a fourth channel as alpha and weight the colours by it.
        planes = np.moveaxis(image if image.dtype == np.uint8 else image.astype(np.float32), 2, 0)
        for channel, plane in enumerate(planes):
            resized = np.asarray(pillow().fromarray(plane).resize((width, height), pillow().Resampling.BILINEAR))
            out[..., channel] = np.rint(resized) if out.dtype.kind in "iu" and resized.dtype.kind == "f" else resized


def resize_jpegs_into(
    files: Sequence[bytes | memoryview], stored_size: Size | None, outs: Array, swap_channels: bool
) -> list[int]:
    """The fast path that decodes JPEG files straight into the scaler. `outs` is `(N, H, W, 3)`, in 8 bits.

    Returns the positions of the files that still need `decode_picture`: those that are not JPEG, are rotated or
    damaged, or differ from `stored_size` if that is given.
    """
    size, space, left = outs.shape[1:3], "BGRX" if swap_channels else "RGBX", []
    if stored_size is None or reduced_size(stored_size, size) != stored_size:
        return [at for at, data in enumerate(files) if not _resize_by_header(data, stored_size, outs[at], space)]
    decode, scaler = simplejpeg().decode_jpeg, scaler_for(stored_size, size)
    source, step = scaler.source, scaler.depth if outs.flags.c_contiguous else 1
    for first in range(0, len(files), step):
        for place, data in enumerate(files[first : first + step]):
            try:
                if is_upright_jpeg(data) and decode(data, space, buffer=source).shape == source.shape:
                    scaler.stack(place)
                else:
                    left.append(first + place)
            except ValueError:
                left.append(first + place)
        scaler.unstack_into(outs[first : first + step])
    return left


def _resize_by_header(data: bytes | memoryview, stored_size: Size | None, out: Array, space: str) -> bool:
    if not is_upright_jpeg(data):
        return False
    try:
        found = simplejpeg().decode_jpeg_header(data)[:2]
        if found != (stored_size or found) or not 0 < found[0] * found[1] <= Limit.PIXELS.maximum:
            return False
        height, width = reduced_size(found, out.shape[:2])
        scaler = scaler_for((height, width), out.shape[:2])
        decoded = simplejpeg().decode_jpeg(data, space, min_height=height, min_width=width, buffer=scaler.source)
    except ValueError:
        return False
    if decoded.shape != scaler.source.shape:
        return False
    scaler.scale_into(out)
    return True


def reduced_size(stored: Size, wanted: Size) -> Size:
    """The size at which to decode a JPEG file. Decoding at 1/2, 1/4 or 1/8 scale is cheaper than at full size.

    >>> reduced_size((1080, 1920), (224, 224)), reduced_size((480, 640), (224, 224))
    ((540, 960), (480, 640))
    """
    height, width = stored
    for _ in range(3):
        if min(height, width) < 2 * _MIN_REDUCED_SIDE or height % 2 or width % 2:
            break
        if min(height / wanted[0], width / wanted[1]) < 2 * _MIN_REDUCED_RATIO:
            break
        height, width = height // 2, width // 2
    return height, width


def _centres(old: int, new: int) -> Array:
    return (2 * np.arange(new) + 1) * old // (2 * new)
