"""Which episodes end a frame early, because a camera lacks their last frame."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from potato_core.media import VideoFrames
from potato_core.plugins import DAMAGE
from potato_lerobot.metadata.episode_list import EpisodeList
from potato_lerobot.metadata.info import Info
from potato_lerobot.metadata.paths import DatasetPaths

# In a larger or a remote dataset, reading every video's index would hold up each listing.
_MOST_ALWAYS_COUNTED = 256


class ShortCameras:
    """With `count_frames`, every video is looked at. Without it, only those whose span in the list is short."""

    def __init__(self, info: Info, listed: EpisodeList, paths: DatasetPaths, count_frames: bool | None) -> None:
        self._listed = listed
        self._paths = paths
        self._cameras = [camera.name for camera in info.cameras if camera.dtype == "video"]
        is_cheap = info.root.is_local and len(listed) <= _MOST_ALWAYS_COUNTED
        self._counts = is_cheap if count_frames is None else count_frames

    def of(self, position: int) -> list[str]:
        if not (self._counts or position in self._suspects) or self._listed.lengths[position] <= 2:
            return []
        return [camera for camera in self._cameras if self._is_short(camera, position)]

    @cached_property
    def _suspects(self) -> set[int]:
        return {one for camera in self._cameras for one in np.flatnonzero(self._paths.may_be_short(camera)).tolist()}

    def _is_short(self, camera: str, position: int) -> bool:
        with suppress(*DAMAGE):
            place = self._paths.video_place(camera, position)
            if place.is_short or place.first_frame + self._listed.lengths[position] != place.file_frames:
                return place.is_short
            video = VideoFrames(place.file)
            return len(video) == place.file_frames - 1 and video.is_gapless()
        return False
