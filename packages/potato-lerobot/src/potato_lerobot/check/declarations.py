"""Whether `info.json` describes the files correctly. One episode is tested, and `check` compares the others with it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from potato_core.media import VideoFrames
from potato_core.plugins import DAMAGE, Array, Signal, Stream, list_names
from potato_core.plugins.checking import Finding, Severity
from potato_lerobot.episodes import LeRobotEpisodes
from potato_lerobot.metadata.features import LeRobotFeature, role_of
from potato_lerobot.metadata.modality import MODALITY, SLICED, annotation_columns, feature_name
from potato_lerobot.metadata.numbers import finite
from potato_lerobot.metadata.statistics_files import (
    EPISODE_STATISTICS,
    STATISTICS,
    pooled_statistics,
    read_statistics,
    statistics_file,
)
from potato_lerobot.tables.data_file import ColumnType

_CODEC_NAMES = {
    "libsvtav1": "av1",
    "libdav1d": "av1",
    "libaom-av1": "av1",
    "avc1": "h264",
    "libx264": "h264",
    "h265": "hevc",
    "libx265": "hevc",
}
# How far the pooled statistics may be from those in stats.json, as a fraction of the standard deviation.
_POOLED_TOLERANCE = 0.05
_FPS_TOLERANCE = 0.02
_Problems = Iterator[tuple[Severity, str]]


def declarations(episodes: LeRobotEpisodes, position: int) -> Iterator[Finding]:
    episode, columns = episodes.as_stored(position), episodes.rows(position).columns() or {}
    features = episodes.info.features
    problems: dict[str, Iterable[tuple[Severity, str]]] = {}
    for name, column in columns.items():
        if name not in features:
            problems[name] = [("warning", "is not declared, which lerobot 0.6 refuses")]
        elif name in episode.signals:
            problems[name] = _signal_problems(features[name], episode.signals.exact(name), column)
    problems |= {name: _camera_problems(features[name], stream) for name, stream in episode.streams.items()}
    for name, found in problems.items():
        # A file that cannot be read is reported with its episode.
        with suppress(*DAMAGE):
            for severity, seen in found:
                message = f"{name} {seen}. Correct the declaration."
                yield Finding("lerobot-declaration", severity, message, field=name, file=episodes.info.source.url)


def _signal_problems(feature: LeRobotFeature, signal: Signal, column: ColumnType) -> _Problems:
    assert column.array is not None
    dtype = {"number": column.array.dtype.name, "text": "string", "bytes": "binary"}[signal.content]
    if dtype != feature.dtype:
        yield "warning", f"is declared as {feature.dtype}, and stored as {dtype}"
    shape = signal.row_shape or (1,)
    if feature.shape != shape:
        declared = "no shape" if feature.shape is None else f"the shape {list(feature.shape)}"
        is_misleading = feature.shape and math.prod(feature.shape) != math.prod(shape)
        yield "error" if is_misleading else "warning", f"is declared with {declared}, and stored with {list(shape)}"
    # Two other forms are valid: one name for the whole vector, and one name for each axis of a matrix.
    if feature.names and len(feature.names) not in (1, len(shape), math.prod(shape)):
        yield "warning", f"has {len(feature.names)} names for {math.prod(shape)} components"


def _camera_problems(feature: LeRobotFeature, stream: Stream) -> _Problems:
    if feature.names is None:
        yield "warning", "has no names for its axes, which lerobot's policies need"
    frames = stream.frames
    if feature.frame_shape is None or feature.frame_shape[:2] != frames.frame_shape[:2]:
        shape = None if feature.shape is None else list(feature.shape)
        yield "error", f"is declared with the shape {shape}, and its images have {list(frames.frame_shape)}"
    if isinstance(frames, VideoFrames):
        video = frames.info
        if any(video.orientation):
            yield (
                "warning",
                "has a rotation tag, which only some of lerobot's decoders apply. An export stores it upright",
            )
        found = {"codec": video.codec, "pix_fmt": video.pixel_format, "height": video.height, "width": video.width}
        found["channels"] = frames.frame_shape[2]
        for key, value in found.items():
            declared = feature.info.get(f"video.{key}", value)
            if _CODEC_NAMES.get(str(declared), declared) != value:
                yield "warning", f"is declared with video.{key} {declared!r:.40}, and its video has {value}"
        fps = finite(feature.info.get("video.fps"))
        if fps is not None and video.fps and not math.isclose(fps, video.fps, rel_tol=_FPS_TOLERANCE):
            yield "warning", f"is declared with video.fps {fps:g}, and its video has {float(video.fps):g}"
        if feature.info.get("has_audio") is (not video.has_audio):
            yield (
                "warning",
                f"is declared {'without' if video.has_audio else 'with'} audio, which its video contradicts",
            )


def statistics(episodes: LeRobotEpisodes) -> Iterator[Finding]:
    info = episodes.info
    try:
        stored = read_statistics(info.root)
    except DAMAGE:
        # The general check of stored statistics reports an unreadable file.
        return
    missing = [
        name
        for name, feature in info.features.items()
        if feature.is_camera or (name.startswith(("observation", "action")) and feature.numpy_dtype.kind != "O")
        if name not in stored
    ]
    if missing and len(episodes.listed):
        file = statistics_file(info.root) or info.root / STATISTICS
        seen = "has" if file.exists() else "does not exist, so there are"
        message = f"{file.url} {seen} no statistics for {list_names(missing, 8)}. Run `potato stats --write`."
        yield Finding("lerobot-statistics-missing", "warning", message, file=file.url)


def episode_statistics(episodes: LeRobotEpisodes) -> Iterator[Finding]:
    """Compare v2.1's two statistics files: `check` verifies `stats.json`, but lerobot 0.3.3 reads the other."""
    root = episodes.info.root
    if episodes.info.major != 2 or not (root.exists(STATISTICS) and root.exists(EPISODE_STATISTICS)):
        return
    with suppress(*DAMAGE):
        whole, pooled = read_statistics(root), pooled_statistics(root / EPISODE_STATISTICS)
        used = [name for name in pooled if name in whole and role_of(name, True) in ("action", "state")]
        if differing := [name for name in used if _differ(whole[name], pooled[name])]:
            message = (
                f"the episodes' figures for {list_names(differing, 8)} do not add up to those in {STATISTICS}, and "
                f"lerobot 0.3.3 normalises by the episodes'. Run `potato stats --write`."
            )
            yield Finding("lerobot-episode-statistics", "warning", message, file=(root / EPISODE_STATISTICS).url)


@np.errstate(all="ignore")
def _differ(whole: Mapping[str, Array], pooled: Mapping[str, Array]) -> bool:
    keys = ("min", "max", "mean", "std")
    if len({one[key].shape if key in one else None for one in (whole, pooled) for key in keys}) > 1:
        return False
    allowed = _POOLED_TOLERANCE * whole["std"] + 1e-3 * np.abs(whole["mean"]) + 1e-6
    return any((np.abs(whole[key] - pooled[key]) > allowed).any() for key in keys)


def modality(episodes: LeRobotEpisodes, content: Mapping[str, Any]) -> Iterator[Finding]:
    features, wrong = episodes.info.features, []
    for section in SLICED:
        for name, entry in content.get(section, {}).items():
            feature = features.get(feature_name(section, name, entry))
            if feature is None or not entry["start"] <= entry["end"] <= (feature.row_shape or (1,))[-1]:
                wrong.append(f"{section}.{name}")
    for name, entry in content.get("video", {}).items():
        if feature_name("video", name, entry) not in features:
            wrong.append(f"video.{name}")
    wrong += [column for column in annotation_columns(content) if column not in features]
    if wrong:
        message = f"{list_names(wrong, 8)}: info.json declares no such column or components. Correct the entries."
        yield Finding("lerobot-modality", "warning", message, file=(episodes.info.root / MODALITY).url)
