"""Detecting whether a dataset holds images, and of what kind, from its name, its shape and its first bytes."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import h5py
import numpy as np

from potato_core.media import decode_picture, sniff_picture
from potato_core.plugins import (
    UNREADABLE,
    Array,
    Frames,
    MissingDependencyError,
    Modality,
    UnsupportedError,
)
from potato_core.plugins.vocabulary import names_image, words_of
from potato_hdf5.container.rows import DatasetRows
from potato_hdf5.container.values import holds_strings, image_files
from potato_hdf5.episodes.images import ArrayFrames, FlatFrames, MaskFrames, PlanarFrames

_CAMERA_FOLDER = re.compile(r"(^|[/.])images(_depth)?[/.]", re.IGNORECASE)
_LABELS = re.compile(r"mask|segment|(?<![a-z])seg(?![a-z])", re.IGNORECASE)
_COLOUR = re.compile(r"masked|rgb|colou?r", re.IGNORECASE)
_GREY = re.compile(r"gr[ae]y|mono|img|cam", re.IGNORECASE)
_CAMERA_NAME = re.compile(r"image|rgb|bgr|colou?r|depth|segmentation|pixels", re.IGNORECASE)
_ORDER_ATTRIBUTES = ("encoding", "format", "channel_order", "color_order", "color_space", "pixel_format")
# Anything smaller is taken for a matrix, unless it is named like a camera.
_SMALLEST_SIDE = 16
_SMALLEST_FILE = 60
_MAX_STACKED = 16


def holds_encoded_images(name: str, rows: DatasetRows) -> bool:
    if rows.dtype == np.uint8:
        could = len(rows.shape) == 2 and rows.row_bytes >= _SMALLEST_FILE
    elif rows.dtype.kind in "SV" and not rows.dtype.names:
        could = len(rows.shape) == 1 and rows.row_bytes >= _SMALLEST_FILE
    else:
        could = len(rows.shape) == 1 and not holds_strings(rows) and h5py.check_vlen_dtype(rows.dtype) == np.uint8
    if not could or _CAMERA_FOLDER.search(name):
        return could
    # For uint8 rows, accept only JPEG, PNG and TIFF: a numeric signal could start like a rarer format by chance.
    is_image = sniff_picture if rows.dtype == np.uint8 else _is_any_image
    # A camera whose first frame is damaged is still a camera.
    tried = {0, rows.shape[0] - 1} if _CAMERA_NAME.search(name) else {0}
    try:
        return rows.shape[0] > 0 and any(map(is_image, image_files(rows, np.array(sorted(tried), np.int64))))
    except (*UNREADABLE, MissingDependencyError):
        return _CAMERA_NAME.search(name) is not None


def _is_any_image(data: bytes | Array) -> bool:
    """Whether it is an image in any format. Unsupported ones such as WebP count, so that their camera is reported."""
    if sniff_picture(data):
        return True
    try:
        decode_picture(data, "")
    except UNREADABLE as error:
        return isinstance(error, UnsupportedError)
    return True


def raw_frames(name: str, rows: DatasetRows, is_certain: bool = False) -> Frames | None:
    """The images in an array, or None if it holds something else, such as `(T, 4, 4)` poses or a point cloud."""
    shape, dtype = rows.shape, rows.dtype
    if len(shape) not in (3, 4) or dtype.kind not in "buif" or 0 in shape[1:]:
        return None
    if dtype.kind == "b":
        is_mask = _LABELS.search(name) and min(shape[1:3]) >= _SMALLEST_SIDE and shape[3:] in ((), (1,))
        return MaskFrames(rows) if is_mask or is_certain else None
    if is_certain:
        is_planar = len(shape) == 4 and shape[1] in (1, 3) and shape[3] > 4
        return PlanarFrames(rows) if is_planar else ArrayFrames(rows)
    is_named = _CAMERA_NAME.search(name) is not None
    if len(shape) == 3:
        is_large = min(shape[1:]) >= _SMALLEST_SIDE
        is_depth = _is_depth(name) and (is_large or name.lower().endswith("depth") or dtype == np.uint16)
        is_named = is_named or bool(_LABELS.search(name) or _GREY.search(name))
        return ArrayFrames(rows) if is_depth or (is_large and (is_named or dtype.kind == "u")) else None
    if shape[3] in (1, 3, 4):
        return ArrayFrames(rows) if dtype == np.uint8 or is_named or min(shape[1:3]) >= _SMALLEST_SIDE else None
    if shape[1] in (1, 3) and (dtype == np.uint8 or is_named) and min(shape[2:]) >= _SMALLEST_SIDE:
        return PlanarFrames(rows)
    return None


def stacked_cameras(name: str, rows: DatasetRows) -> dict[str, DatasetRows]:
    """The cameras in an array of the shape `(T, cameras, H, W, C)`, by name."""
    is_stack = len(rows.shape) == 5 and 0 < rows.shape[1] <= _MAX_STACKED
    if not (is_stack and names_image(name) and raw_frames(name, rows.part(0)) is not None):
        return {}
    return {f"{name}_{place}": rows.part(place) for place in range(rows.shape[1])}


def states_bgr(name: str, attributes: Mapping[str, Any]) -> bool:
    """Whether raw pixels are in OpenCV's order, by their name or by an attribute such as ROS's `encoding`."""
    stated = (attributes.get(key) for key in _ORDER_ATTRIBUTES)
    return "bgr" in words_of(name) or any(str(one).lower() in ("bgr", "bgr8") for one in stated)


def flat_frames(rows: DatasetRows, sizes: Sequence[tuple[int, int]], name: str, swap_channels: bool) -> Frames | None:
    """The images in ragged rows of bytes, if the first row has as many as an image of one of these sizes."""
    if not sizes or len(rows.shape) != 1 or not rows.shape[0] or h5py.check_vlen_dtype(rows.dtype) != np.uint8:
        return None
    channels, size = 1 if _is_depth(name) else 3, rows.read(0, 1)[0].size
    shapes = ((height, width, channels) for height, width in sizes if height * width * channels == size)
    return next((FlatFrames(rows, shape, swap_channels) for shape in shapes), None)


def modality_of(name: str, raw: Frames | None) -> Modality:
    """`raw` is None for encoded images, whose shape takes a read to learn."""
    if _is_depth(name) and (raw is None or raw.frame_shape[2] == 1):
        return "depth"
    if _LABELS.search(name) and not _COLOUR.search(name):
        return "other"
    return "color" if raw is None or (raw.dtype == np.uint8 and raw.frame_shape[2] == 3) else "other"


def _is_depth(name: str) -> bool:
    # The colour image of a camera called `depth_cam` is not depth.
    return "depth" in name.lower() and not name.lower().endswith(("rgb", "color", "colors"))
