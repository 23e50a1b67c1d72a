"""How an export stores each stream: colour as video that a browser can play, and anything else losslessly."""

import dataclasses
import math
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

import numpy as np

from potato_core.manifest.writing.episode_json import EpisodeFolder, stream_declaration
from potato_core.manifest.writing.images import (
    image_ending,
    image_files,
    image_name,
    image_pattern,
)
from potato_core.media import VideoFrames, VideoSettings, VideoWriter, copy_key
from potato_core.media.video.info import plays_in_browser
from potato_core.model.errors import OptionError
from potato_core.model.rows import ArrayRows
from potato_core.model.runtime.progress import progress
from potato_core.model.stream import Stream
from potato_core.plugins.writing import StreamRows
from potato_core.storage import Destination
from potato_core.storage.concurrency import concurrently

_BATCH_BYTES = 32 << 20
_MAX_IN_A_BATCH = 256
# A seek decodes at most this many frames, and the file is far smaller than with LeRobot's 2.
_KEYFRAME_INTERVAL = 10


class Method(Enum):
    COPY = auto()
    ENCODE = auto()
    IMAGES = auto()


class Cameras:
    """The user's options for images, applied to one stream at a time."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        crf, lossless = options.get("crf"), options.get("lossless", False)
        if not isinstance(lossless, bool) or (crf is not None and type(crf) is not int):
            raise OptionError(
                f"lossless must be true or false, and crf a whole number. They are {lossless!r}, {crf!r}."
            )
        self.settings = VideoSettings(str(options.get("codec", "h264")), crf, lossless, _KEYFRAME_INTERVAL)
        self._must_encode = "codec" in options or crf is not None

    def method(self, stream: Stream, may_encode: bool = True) -> Method:
        frames = stream.frames
        height, width, channels = frames.frame_shape
        is_colour = stream.modality == "color" and frames.dtype == np.uint8 and channels == 3
        may_encode = may_encode and is_colour and len(frames) > 0 and not frames.varies_in_size
        if may_encode and self._must_encode:
            return Method.ENCODE
        # Browsers play only video with even sides.
        may_encode = may_encode and not self.settings.lossless and height % 2 == width % 2 == 0
        if isinstance(frames, VideoFrames) and copy_key(frames) is not None:
            found = frames.info
            if not may_encode or plays_in_browser("mp4", found.codec, found.pixel_format):
                return Method.COPY
        return Method.ENCODE if may_encode else Method.IMAGES

    def write(
        self, stream: Stream, method: Method, folder: EpisodeFolder, out: Destination, threads: int
    ) -> dict[str, Any]:
        """Write a stream's frames, and return the manifest's keys that refer to them."""
        path, frames = folder.stream_paths[stream.name], stream.frames
        if method is Method.IMAGES:
            return {**_write_images(stream, path, folder, out), **stream_declaration(stream)}
        codec = frames.encoding if method is Method.COPY else self.settings.codec
        keys: dict[str, Any] = {"url": f"{path}.{'mkv' if codec == 'ffv1' else 'mp4'}", **stream_declaration(stream)}
        settings = dataclasses.replace(self.settings, threads=threads)
        with (out / keys["url"]).local_file() as file, VideoWriter(file, _rate(stream, folder), settings) as video:
            if method is Method.COPY and isinstance(frames, VideoFrames):
                video.copy(frames)
                if frames.lookup is not None:
                    keys["lookup"] = folder.array_file(f"{path}.npy", ArrayRows(frames.lookup))
            else:
                with progress(f"Encoding {stream.name}", len(stream), "pictures") as advance:
                    for batch in stream.batches():
                        video.write(batch)
                        advance(len(batch))
        return keys


def _rate(stream: Stream, folder: EpisodeFolder) -> float:
    times = stream.timestamps
    if times is not None and len(times) > 1 and 1e-4 < (step := float(times[-1] - times[0]) / (len(times) - 1)) < 1e2:
        return 1 / step
    return folder.episode.fps


def _write_images(stream: Stream, path: str, folder: EpisodeFolder, out: Destination) -> dict[str, Any]:
    if (ending := image_ending(stream.frames)) is None:
        return folder.array_file(f"{path}.npy", StreamRows(stream))
    frame_bytes = math.prod(stream.frames.frame_shape) * stream.dtype.itemsize
    step = min(max(1, _BATCH_BYTES // frame_bytes), _MAX_IN_A_BATCH)
    with progress(f"Writing {stream.name}", len(stream), "pictures") as advance:
        for start in range(0, len(stream), step):
            files = image_files(stream, start, min(start + step, len(stream)))
            write_files(out, {f"{path}/{image_name(index, ending)}": data for index, data in enumerate(files, start)})
            advance(len(files))
    return {"images": image_pattern(path, ending)}


def write_files(out: Destination, files: Mapping[str, bytes]) -> None:
    concurrently(lambda path: (out / path).write_bytes(files[path]), list(files), width=1 if out.is_local else 16)
