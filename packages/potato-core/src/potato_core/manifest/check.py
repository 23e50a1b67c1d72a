"""What `potato check` asks of manifests: that their videos bear them out, and that guesses have been confirmed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import ClassVar

from potato_core.manifest.locations import DATASET_FILE
from potato_core.manifest.video_clock import UNREADABLE
from potato_core.media import VideoFrames
from potato_core.model.episode import Episode
from potato_core.plugins.checking import Finding, Rules
from potato_core.plugins.writing.short_camera import SHORT_CAMERAS


class ManifestRules(Rules):
    """`guesses` are those of `potato init` in the file at `url`."""

    codes: ClassVar[Mapping[str, str]] = {
        "guess-unconfirmed": "`potato init` guessed it, and exports and loaders stop until it is confirmed.",
        "manifest-short-camera": "A camera lacks one frame, so the episode ends a frame early.",
        "manifest-video-size": "A video's pictures do not have the declared shape.",
    }

    def __init__(self, url: str | None = None, guesses: Sequence[str] = ()) -> None:
        self._url = url
        self._guesses = guesses

    def dataset(self) -> Iterator[Finding]:
        for guess in self._guesses:
            message = f'{guess} Once it is right, remove this line from "confirm" in {DATASET_FILE}.'
            yield Finding("guess-unconfirmed", "warning", message, file=self._url)

    def episode(self, position: int, episode: Episode) -> Iterator[Finding]:
        short = episode.metadata.get(SHORT_CAMERAS)
        for name, stream in episode.streams.items():
            if isinstance(short, list) and name in short:
                message = (
                    "it is one frame short, so the episode ends a frame early and the other fields' last row is under "
                    "final_row/. If the frame was lost before the end, the pictures after it are one frame early."
                )
                yield Finding("manifest-short-camera", "warning", message, episode.episode_id, name, stream.frames.url)
            if isinstance(frames := stream.frames, VideoFrames):
                # What cannot be read is reported for every format alike.
                with suppress(*UNREADABLE):
                    if (size := (frames.info.height, frames.info.width)) != frames.frame_shape[:2]:
                        message = (
                            f'its "shape" is {list(frames.frame_shape)}, and its video is {list(size)}. Correct it.'
                        )
                        yield Finding("manifest-video-size", "error", message, episode.episode_id, name, frames.url)
