"""The videos of a real-robot recording: `videos/<episode>/<camera>.mp4`, which start with their episode."""

import itertools
from collections.abc import Iterator

import numpy as np

from potato_core.media import VideoFrames
from potato_core.plugins import UNUSABLE, AccessDeniedError, Array, Frames, Source, Stream, natural_key

# Cameras are looked for in this many episodes at each end of the buffer, so that one lost file does not hide a camera.
_EPISODES_ASKED = 3
_MAX_CAMERAS = 64
# The tolerance for matching times. Float Unix times are not exact, and a video's timestamps may be in milliseconds.
_SAME_SECONDS = 1e-3


class Videos:
    def __init__(self, folder: Source, num_episodes: int) -> None:
        self._folder = folder
        episodes = range(num_episodes)
        asked = {*episodes[:_EPISODES_ASKED], *episodes[-_EPISODES_ASKED:]}
        names = sorted({name for position in asked for name in _file_names(folder / str(position))}, key=natural_key)
        stems = [name.removesuffix(".mp4") for name in names]
        #: Each camera's file name, by the name that Diffusion Policy gives its stream.
        self.cameras = {f"camera_{stem}" if stem.isdecimal() else stem: f"{stem}.mp4" for stem in stems}

    def file(self, position: int, camera: str) -> Source:
        return self._folder / f"{position}/{self.cameras[camera]}"

    def stream(self, position: int, camera: str, num_frames: int, seconds: Array | None) -> Stream:
        """`seconds` has the time of each frame. Without it, the video must have one image for each."""
        file, context = self.file(position, camera), f"episode {position}, camera {camera}"
        try:
            video = VideoFrames(file, context=context)
            return Stream(camera, video if seconds is None else _at_times(video, seconds))
        except (*UNUSABLE, AccessDeniedError):
            # Reading an image raises it again, and the episode's other fields stay readable.
            return Stream(camera, VideoFrames(file, 0, num_frames, context=context))


def _at_times(video: VideoFrames, seconds: Array) -> Frames:
    """The first image at or after each time, which is the one that Diffusion Policy trains on."""
    times = video.elapsed()
    indices = times.searchsorted(seconds - _SAME_SECONDS).astype(np.int64)
    # The last frame is reused for the one step just after it. A video that ends sooner leaves the stream short.
    count = int((indices < len(times)).sum()) + 1 if len(times) else 0
    return video.select(indices[:count].clip(max=len(times) - 1))


def _file_names(folder: Source) -> Iterator[str]:
    if (entries := folder.list()) is not None:
        return (entry.name for entry in entries if entry.name.endswith(".mp4"))
    return itertools.takewhile(folder.is_file, (f"{number}.mp4" for number in range(_MAX_CAMERAS)))
