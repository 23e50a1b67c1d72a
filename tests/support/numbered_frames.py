"""Images that carry their own number, so that a test can tell exactly which frame it was given.

The number is 16 black or white cells, which survive lossy coding and resizing. A red band below shows swapped channels.
"""

import os
from fractions import Fraction

import numpy as np

from potato_core.media.video.thread_priority import priority_kept

BAND_COLOUR = (200, 90, 40)

# SVT-AV1 reads this once, when the first encoder of a process starts.
os.environ.setdefault("SVT_LOG", "1")


def numbered_frame(number, height=48, width=64):
    rows, columns = np.arange(height) * 3 // height, np.arange(width) * 8 // width
    bits = (number >> (rows[:, None] * 8 + columns)) & 1
    frame = np.repeat((bits * 215 + 20).astype(np.uint8)[..., None], 3, axis=2)
    frame[rows == 2] = BAND_COLOUR
    return frame


def numbered_frames(count, first=0, height=48, width=64):
    return np.stack([numbered_frame(first + offset, height, width) for offset in range(count)])


def frame_number(image):
    height, width = image.shape[:2]
    centres = image[np.ix_([height // 6, height // 2], (2 * np.arange(8) + 1) * width // 16)]
    return sum(1 << bit for bit, value in enumerate(centres.reshape(16, -1).mean(axis=1)) if value > 127)


def frame_numbers(images):
    return [frame_number(image) for image in images]


def write_numbered_video(
    path,
    count,
    *,
    first=0,
    codec="libx264",
    fps=30,
    height=48,
    width=64,
    pixel_format="yuv420p",
    options=None,
    container_options=None,
):
    """Write a video with PyAV alone, and return its path."""
    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    with priority_kept(), av.open(str(path), "w", options=container_options or {}) as container:
        stream = container.add_stream(codec, Fraction(fps).limit_denominator(1001), options=options or {})
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = width, height, pixel_format
        for offset in range(count):
            frame = av.VideoFrame.from_ndarray(numbered_frame(first + offset, height, width), format="rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
