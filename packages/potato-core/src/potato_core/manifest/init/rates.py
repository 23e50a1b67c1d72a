"""Guessing from a few takes how the fields without timestamps line up with the frames."""

import math
from typing import Any, cast

from potato_core.manifest.init.recordings import VIDEO_ENDINGS
from potato_core.media import VideoFrames
from potato_core.model.clock import has_an_image_a_frame
from potato_core.model.episode import Episode

_SAME_RATE = 0.02


def settle_rates(description: dict[str, Any], takes: list[Episode], guesses: list[str]) -> None:
    """Adds `fps` and `offset` to the description where they are needed."""
    videos = [one for one in description["streams"] if one.get("url", "").lower().endswith(VIDEO_ENDINGS)]
    is_timed = "timestamps" in description
    fps = takes[0].fps if is_timed or not description["series"] else _guess_fps(description, videos, takes[0], guesses)
    for entry in (*description["series"], *description["streams"]):
        name, is_video = entry["name"], any(entry is video for video in videos)
        fields = [take.signals.get(name) or take.streams.get(name) for take in takes]
        counts = [(len(field or ()), take.num_frames) for field, take in zip(fields, takes, strict=True)]
        if "timestamps" in entry or all(own == rows for own, rows in counts):
            continue
        own, rows = max(counts, key=lambda pair: abs(pair[0] - pair[1]))
        if is_video and _is_in_real_time(_frames(takes[0], name), counts, fps):
            entry["offset"] = 0
            apart = max(abs(_seconds(_frames(take, name)) - take.num_frames / fps) for take in takes)
            guesses.append(
                f"The video {name} starts at the same moment as the frames; their lengths differ by up to "
                f'{apart:.1f} s. If it starts earlier or later, give its "offset" in seconds.'
            )
        else:
            guesses.append(
                f'{name} has {own:,} rows for {rows:,} frames. If it has a rate of its own, give it "fps" '
                f'(about {fps * own / max(1, rows):.3g}) or "timestamps".'
            )


def _guess_fps(description: dict[str, Any], videos: list[Any], take: Episode, guesses: list[str]) -> float:
    """Guess the rate from a video. It stays marked as assumed, since loggers often give videos an arbitrary rate."""
    if not videos or not (seconds := _seconds(_frames(take, videos[0]["name"]))):
        guesses.append(f'Nothing records the rate, so {take.fps:g} fps is assumed. Give the true one as "fps".')
        return take.fps
    fps = take.num_frames / seconds
    description |= {"fps": round(fps) or 1, "fps_source": "default"}
    guesses.append(
        f'The rate is {description["fps"]} fps, from the length of the video {videos[0]["name"]}. Correct "fps" if '
        'need be, and remove "fps_source", which marks it as assumed.'
    )
    return description["fps"]


def _frames(take: Episode, name: str) -> VideoFrames:
    return cast(VideoFrames, take.streams.exact(name).frames)


def _seconds(frames: VideoFrames) -> float:
    return len(frames) / float(frames.fps) if frames.fps else 0


def _is_in_real_time(frames: VideoFrames, counts: list[tuple[int, int]], fps: float) -> bool:
    """False for a video that was saved step by step: it has about one image a frame, but states another rate."""
    is_stepwise = all(has_an_image_a_frame(*pair) for pair in counts)
    return not is_stepwise or math.isclose(frames.fps, fps, rel_tol=_SAME_RATE)
