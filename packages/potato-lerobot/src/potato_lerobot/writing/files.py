"""Sharing the episodes out among the final files, once their sizes are known."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from potato_core.plugins import OptionError
from potato_lerobot.metadata.info import USUAL_TEMPLATES
from potato_lerobot.writing.blueprint import Blueprint
from potato_lerobot.writing.pictures import Span

#: lerobot compares times in float32, whose step outgrows its tolerance at 1,024 s.
LONGEST_SECONDS = 1000
MEBIBYTE = 1 << 20
_MOST_CHUNKS = 1000


class File(NamedTuple):
    """`spans` is empty for a data file, and `camera` None."""

    path: str
    episodes: range
    size: int
    camera: str | None = None
    spans: Sequence[Span] = ()


class Files(NamedTuple):
    data: list[File]
    videos: Mapping[str, list[File]]


def lay_out(blueprint: Blueprint, summaries: Sequence[Any]) -> Files:
    row_bytes = [
        one["row_bytes"] / len(blueprint.rows(part)) for one, part in zip(summaries, blueprint.parts, strict=True)
    ]
    sizes = (np.repeat(row_bytes, [len(part) for part in blueprint.parts]) * blueprint.lengths).tolist()
    runs = _runs(blueprint, sizes, blueprint.options.data_file_mb, lambda first, last: last not in blueprint.breaks)
    data = [
        File(_path(blueprint, "data_path", number), run, int(sum(sizes[run.start : run.stop])))
        for number, run in enumerate(runs)
    ]
    videos = {
        camera: _videos(blueprint, camera, [Span(*span) for one in summaries for span in one["videos"][camera]])
        for camera in summaries[0]["videos"]
    }
    return Files(data, videos)


def numbered(blueprint: Blueprint, number: int) -> tuple[int, int]:
    """The chunk of the file of this number, and its number there."""
    chunk, file = divmod(number, blueprint.options.chunk_size)
    if blueprint.major == 3 and chunk >= _MOST_CHUNKS:
        raise OptionError(
            f"the output needs over {_MOST_CHUNKS:,} chunks, which lerobot would read out of order. "
            "Raise --chunk-size, --data-file-mb or --video-file-mb."
        )
    return chunk, file


def _videos(blueprint: Blueprint, camera: str, spans: Sequence[Span]) -> list[File]:
    joints = next(one.joints for one in blueprint.fields.cameras if one.name == camera)
    # The first episode of a joint run answers for all of it.
    tied = {position for position, joint in joints.items() if position != joint.episodes.start}
    sizes = [span.size for span in spans]
    for position in tied:
        sizes[joints[position].episodes.start] += spans[position].size
        sizes[position] = 0

    def may_join(first: int, last: int) -> bool:
        before, span = spans[last - 1], spans[last]
        seconds = (
            len(blueprint.rows(range(first, joints[last].episodes.stop if last in joints else last + 1)))
            / blueprint.fps
        )
        shared_a_file = span.source == before.source != "" and span.start > before.start
        return (
            span.key == before.key and seconds <= LONGEST_SECONDS and (blueprint.options.concatenate or shared_a_file)
        )

    files = []
    for number, run in enumerate(_runs(blueprint, sizes, blueprint.options.video_file_mb, may_join, tied)):
        members = spans[run.start : run.stop]
        path = _path(blueprint, "video_path", number, camera)
        files.append(File(path, run, sum(span.size for span in members), camera, members))
    return files


def _runs(
    blueprint: Blueprint,
    sizes: Sequence[float],
    most_mb: float,
    may_join: Callable[[int, int], bool],
    tied: Container[int] = (),
) -> list[range]:
    """`may_join(first, last)` says whether episode `last` may end a file that starts with `first`.

    The `tied` episodes stay with the one before, whatever the limits.
    """
    runs, first, total = [], 0, 0.0
    for position, size in enumerate(sizes):
        fits = blueprint.major == 3 and total + size <= most_mb * MEBIBYTE
        if position and position not in tied and not (fits and may_join(first, position)):
            runs.append(range(first, position))
            first, total = position, 0.0
        total += size
    return [*runs, range(first, len(sizes))]


def _path(blueprint: Blueprint, template: str, number: int, camera: str = "") -> str:
    chunk, file = numbered(blueprint, number)
    return USUAL_TEMPLATES[blueprint.major][template].format(
        chunk_index=chunk, file_index=file, episode_chunk=chunk, episode_index=number, video_key=camera
    )
