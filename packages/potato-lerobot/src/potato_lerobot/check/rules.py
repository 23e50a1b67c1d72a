"""The entry point of the LeRobot checks, and the checks of a single episode.

They judge the files as lerobot would read them. If Potato still reads an episode correctly, the finding is only a
warning, so that `--only-usable` keeps the episode.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from potato_core.media import VideoFrames
from potato_core.plugins import DAMAGE, Array, Episode, list_names
from potato_core.plugins.checking import Finding, Rules
from potato_lerobot.check import bookkeeping, declarations
from potato_lerobot.check.codes import CODES, REWRITE
from potato_lerobot.episodes import LeRobotEpisodes
from potato_lerobot.reader import LeRobotReader

# lerobot's default tolerance for timestamps, in seconds.
_TOLERANCE = 1e-4
_SHORT_VIDEO_MESSAGE = (
    "it is one frame short, so the episode ends a frame early. If the frame was lost before the end, the images "
    "after it are one frame early"
)
# Each problem is its message, its field, and its file's URL if that is not the episode's data file.
_Problems = Iterator[tuple[str, str | None, str | None]]


class LeRobotRules(Rules):
    codes = CODES

    def __init__(self, reader: LeRobotReader) -> None:
        self._reader = reader

    def dataset(self) -> Iterator[Finding]:
        reader, episodes = self._reader, self._reader.episodes
        for rule in (bookkeeping.totals, bookkeeping.splits, bookkeeping.numbering, bookkeeping.layout):
            yield from rule(episodes)
        if (position := reader.described_position()) is not None:
            yield from declarations.declarations(episodes, position)
        yield from declarations.statistics(episodes)
        yield from declarations.episode_statistics(episodes)
        yield from declarations.modality(episodes, reader.modality or {})
        # Last, since it raises if the table cannot be read.
        yield from bookkeeping.task_table(episodes)

    def episode(self, position: int, episode: Episode) -> Iterator[Finding]:
        episodes = self._reader.episodes
        rules = {"counters": _counters, "tasks": _tasks, "timestamps": _timestamps, "video": _videos}
        for code, rule in rules.items() if episode.num_frames else ():
            # The general checks already report an episode that cannot be read.
            with suppress(*DAMAGE):
                for seen, field, file in rule(episodes, position, episode):
                    url = file or episodes.rows(position).source.url
                    yield Finding(f"lerobot-{code}", "warning", f"{seen}. {REWRITE}", episode.episode_id, field, url)


def _numbers(episode: Episode, name: str) -> Array | None:
    signal = episode.signals.get(name)
    return signal[:] if signal is not None and signal.content == "number" and not signal.row_shape else None


def _counters(episodes: LeRobotEpisodes, position: int, episode: Episode) -> _Problems:
    rows = np.arange(episode.num_frames)
    expected = {"frame_index": rows, "episode_index": np.full(len(rows), episodes.listed.indices[position])}
    # lerobot 0.3.3 makes no use of `index`.
    if episodes.info.major == 3 and not episodes.listed.problems:
        expected["index"] = rows + episodes.listed.first_rows[position]
    for name, wanted in expected.items():
        if (values := _numbers(episode, name)) is not None and len(wrong := np.flatnonzero(values != wanted)):
            yield f"{name} is {values[wrong[0]]} in row {wrong[0]}, where {wanted[wrong[0]]} is right", name, None


def _tasks(episodes: LeRobotEpisodes, position: int, episode: Episode) -> _Problems:
    listed = episodes.listed.tasks[position]
    if listed and (unlisted := [repr(task) for task in dict.fromkeys(episode.instructions) if task not in listed]):
        seen = f"its rows say {list_names(unlisted, 3)}, and the list says {list_names([*map(repr, listed)], 3)}"
        yield seen, None, episodes.listed.source.url


def _timestamps(episodes: LeRobotEpisodes, position: int, episode: Episode) -> _Problems:
    times, grid = _numbers(episode, "timestamp"), np.arange(episode.num_frames) / episodes.info.fps
    if times is not None and np.isfinite(times).all():
        off = np.abs(times - grid) - np.spacing(grid.astype(np.float32))
        if off.max() > _TOLERANCE:
            row = int(off.argmax())
            seen = f"row {row} has the timestamp {times[row]:.4f}, where its frame's is {grid[row]:.4f}"
            yield f"{seen}, so lerobot would take a wrong frame or fail", "timestamp", None


def _videos(episodes: LeRobotEpisodes, position: int, episode: Episode) -> _Problems:
    fps, length = episodes.info.fps, episode.num_frames
    for name, stream in episode.streams.items():
        if not isinstance(frames := stream.frames, VideoFrames):
            continue
        with suppress(*DAMAGE):
            if short := episodes.short_cameras.of(position):
                yield from [(_SHORT_VIDEO_MESSAGE, name, frames.url)] if name in short else ()
                continue
            place, times, video = episodes.paths.video_place(name, position), frames.times(), frames.info
            is_last = place.first_frame + length == place.file_frames
            start, stop = (
                episodes.listed.location(f"videos/{name}/{end}_timestamp", position) for end in ("from", "to")
            )
            count = length if start is None or stop is None else round((stop - start) * fps)
            if is_last and count > max(length, held := video.num_frames - place.first_frame):
                yield f"its span has {count:,} frames, and the video ends after {held:,}", name, frames.url
            elif (count := max(count, video.num_frames - place.first_frame if is_last else 0)) > length:
                yield f"it has {count:,} frames for {length:,} rows, and the last ones are not used", name, frames.url
            sought = (start or 0) + np.arange(length) / fps
            if (off := np.abs(times - sought)).max() > _TOLERANCE:
                row = int(off.argmax())
                yield (
                    f"frame {row} is shown at {times[row]:.4f} s, and lerobot seeks it at {sought[row]:.4f}",
                    name,
                    frames.url,
                )
