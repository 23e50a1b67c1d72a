"""The floor for a loader of video: the CPU time to decode each frame once, in order, and scale it as it becomes RGB."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import protocol

from potato_core.engines.engine import usable_cores


def decode(file: Path, count: int, height: int, width: int) -> int:
    reformatter, done = av.video.reformatter.VideoReformatter(), 0
    with av.open(file) as video:
        video.streams.video[0].thread_count = 1
        for frame in itertools.islice(video.decode(video=0), count):
            reformatter.reformat(frame, width, height, "rgb24", interpolation="AREA", threads=1)
            done += 1
    return done


def main() -> None:
    root, settings = protocol.arguments()
    # Every core is busy, as under a loader, since cores that share a cache slow each other.
    files = [min(Path(root).glob("videos/*/*/*.mp4"))] * usable_cores()
    with ThreadPoolExecutor(len(files)) as threads:
        figures = protocol.timed(
            lambda: threads.map(lambda file: decode(file, settings["frames"], *settings["resize"]), files), 1
        )
    protocol.answer(**figures)


if __name__ == "__main__":
    main()
