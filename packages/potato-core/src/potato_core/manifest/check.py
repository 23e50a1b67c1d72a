"""The checks for manifests: videos that differ from their declarations, unconfirmed guesses, and unread data."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import ClassVar

from potato_core.manifest.init.recordings import SERIAL
from potato_core.manifest.locations import DATASET_FILE
from potato_core.manifest.takes import Takes
from potato_core.manifest.unread import unread_files, unread_parts
from potato_core.manifest.video_clock import READ_FAILURES
from potato_core.media import VideoFrames
from potato_core.model.episode import Episode
from potato_core.model.naming import list_names, natural_key
from potato_core.model.short_camera import SHORT_CAMERAS, with_counted_cameras
from potato_core.plugins.checking import Finding, Rules
from potato_core.storage import Source


class ManifestRules(Rules):
    codes: ClassVar[Mapping[str, str]] = {
        "guess-unconfirmed": "`potato init` guessed it, and exports and loaders stop until it is confirmed.",
        "manifest-short-camera": "A camera lacks one frame, so the episode ends a frame early.",
        "manifest-unread": "The takes have a column, an array or a file that their description does not name.",
        "manifest-video-size": "A video's images do not have the declared shape.",
    }

    def episode(self, position: int, episode: Episode) -> Iterator[Finding]:
        short = with_counted_cameras(episode).metadata.get(SHORT_CAMERAS)
        for name, stream in episode.streams.items():
            if isinstance(short, list) and name in short:
                message = (
                    "it is one frame short, so the episode ends a frame early and the other fields' last row is under "
                    "final_row/. If the frame was lost before the end, the images after it are one frame early."
                )
                yield Finding("manifest-short-camera", "warning", message, episode.episode_id, name, stream.frames.url)
            if isinstance(frames := stream.frames, VideoFrames):
                # The general checks already report a video that cannot be read.
                with suppress(*READ_FAILURES):
                    if (size := (frames.info.height, frames.info.width)) != frames.frame_shape[:2]:
                        message = (
                            f'its "shape" is {list(frames.frame_shape)}, and its video is {list(size)}. Correct it.'
                        )
                        yield Finding("manifest-video-size", "error", message, episode.episode_id, name, frames.url)


class TakesRules(ManifestRules):
    """The checks for a folder of takes. `guesses` are the unconfirmed ones in the `dataset.json` at `url`."""

    def __init__(self, url: str, guesses: Sequence[str], root: Source, takes: Takes, ids: Sequence[str]) -> None:
        self._url = url
        self._guesses = guesses
        self._root = root
        self._takes = takes
        self._ids = ids

    def dataset(self) -> Iterator[Finding]:
        for guess in self._guesses:
            message = f'{guess} Once it is right, remove this line from "confirm" in {DATASET_FILE}.'
            yield Finding("guess-unconfirmed", "warning", message, file=self._url)
        parts = unread_parts(self._takes, self._ids)
        unread = [f"The {part} of {list_names(paths, 3)}" for part, paths in parts.items()]
        alike = defaultdict(list)
        for path in sorted(unread_files(self._root, self._takes), key=natural_key):
            alike[SERIAL.sub("0", path)].append(path)
        unread += [f"The recording {list_names(paths, 3)}" for paths in alike.values()]
        for one in unread:
            message = f'{one} is not read. If it is needed, name it under "episode" in {DATASET_FILE}.'
            yield Finding("manifest-unread", "warning", message, file=self._url)
