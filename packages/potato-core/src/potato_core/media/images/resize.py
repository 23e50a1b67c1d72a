"""Changing the size of a picture."""

import numpy as np

from potato_core.media.libraries import pillow
from potato_core.model.errors import OptionError
from potato_core.model.indexing import Array
from potato_core.model.limits import Limit


def resize_picture(picture: Array, height: int, width: int, *, nearest: bool = False) -> Array:
    """An `(H, W, C)` picture at another size, by antialiased bilinear filtering, as torchvision does by default.

    Use `nearest` for depth and masks, where a blend of two pixels would be a value that was never measured.
    """
    if height < 1 or width < 1:
        raise OptionError(f"a picture cannot be resized to {height} by {width}. Give a positive height and width.")
    Limit.PIXELS.check(height * width, "a resized picture")
    if nearest or picture.dtype == bool or picture.shape[:2] == (height, width):
        return picture.take(_centres(picture.shape[0], height), 0).take(_centres(picture.shape[1], width), 1)
    if picture.dtype == np.uint8 and picture.shape[2] == 3:
        return _filtered(picture, height, width)
    # One channel at a time, or Pillow would weigh the colours by a fourth channel.
    planes = np.moveaxis(picture if picture.dtype == np.uint8 else picture.astype(np.float32), 2, 0)
    resized = np.stack([_filtered(plane, height, width) for plane in planes], axis=2)
    if picture.dtype.kind in "iu" and resized.dtype.kind == "f":
        resized = np.rint(resized)
    return resized.astype(picture.dtype, copy=False)


def _centres(old: int, new: int) -> Array:
    return (2 * np.arange(new) + 1) * old // (2 * new)


def _filtered(pixels: Array, height: int, width: int) -> Array:
    return np.array(pillow().fromarray(pixels).resize((width, height), pillow().Resampling.BILINEAR))
