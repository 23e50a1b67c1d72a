"""A part's pictures: encoding those that cannot be copied, and sampling them for statistics."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from potato_core.media import VideoFrames, VideoWriter, copy_key, encode_picture
from potato_core.plugins import Indices, OutputError, Source, Stream, progress
from potato_core.plugins.writing import Job
from potato_core.statistics import PictureStatistics, sample_frames
from potato_lerobot.writing.blueprint import Blueprint, staged
from potato_lerobot.writing.cameras import Camera, picture_codec

# For a whole camera whose pictures would not be decoded otherwise. Decoding more would take longer than the copy.
_SAMPLED_PIXELS = 8_000_000
_SAMPLES_AT_ONCE = 16


class Span(NamedTuple):
    """One episode of one camera, ready to be copied into its final file."""

    #: Spans with equal keys can share a file.
    key: str
    size: int
    #: Its first frame in the part's staged video, or in the source's own file.
    start: int
    #: Tells one source file from another. Empty for a staged span.
    source: str


def video_name(place: int) -> str:
    return f"camera-{place}.mp4"


def stage_video(
    blueprint: Blueprint, job: Job, part: int, place: int, streams: Sequence[Stream]
) -> tuple[list[Span], list[PictureStatistics]]:
    camera = blueprint.fields.cameras[place]
    spans: dict[int, Span] = {}
    described: dict[int, PictureStatistics] = {}
    for number, stream in enumerate(streams):
        joint = camera.joints.get(blueprint.parts[part][number])
        key = joint.key if joint else camera.packet_key(stream.frames)
        if isinstance(stream.frames, VideoFrames) and key:
            spans[number] = _span(stream.frames, key, stream.frames.url)
            described[number] = sampled_statistics(stream, blueprint)

    if rest := [number for number in range(len(streams)) if number not in spans]:
        assert camera.settings is not None
        with staged(job, part, video_name(place)).local_file() as path:
            starts = []
            with VideoWriter(path, blueprint.fps, replace(camera.settings, threads=job.threads)) as writer:
                for number in rest:
                    starts.append(writer.num_frames)
                    described[number] = _encode(camera, streams[number], writer)
            encoded = Source(path)
            for number, start in zip(rest, starts, strict=True):
                frames = VideoFrames(encoded, start, len(streams[number]))
                if (key := copy_key(frames)) is None:
                    raise OutputError(
                        f"the encoder gave {camera.name} no keyframe where an episode starts. Use another --codec."
                    )
                spans[number] = _span(frames, key, "")
    return [spans[number] for number in range(len(streams))], [described[number] for number in range(len(streams))]


def _span(frames: VideoFrames, key: str, source: str) -> Span:
    return Span(key, frames.source.size * len(frames) // frames.info.num_frames, frames.start, source)


def _encode(camera: Camera, stream: Stream, writer: VideoWriter) -> PictureStatistics:
    sample, first = sample_frames(len(stream)), 0
    described: list[PictureStatistics] = []
    writer.start_group()
    with progress(f"Encoding {camera.name}", len(stream), "pictures") as advance:
        for batch in stream.batches():
            writer.write(batch if camera.scale is None else camera.scale.quantise(batch))
            chosen = sample[(sample >= first) & (sample < first + len(batch))] - first
            if len(chosen):
                described = [PictureStatistics.merged([*described, PictureStatistics.of(batch[chosen])])]
            first += len(batch)
            advance(len(batch))
    return described[0]


def sampled_statistics(stream: Stream, blueprint: Blueprint) -> PictureStatistics:
    share = len(stream) / int(blueprint.firsts[-1])
    count = max(1, round(share * _SAMPLED_PIXELS / (stream.height * stream.width)))
    sample = sample_frames(len(stream))
    if count < len(sample):
        sample = ((np.arange(count) + 0.5) * len(stream) / count).astype(np.int64)
        # A keyframe decodes alone.
        starts = stream.frames.group_starts()
        keyframes = starts[np.searchsorted(starts, sample, side="right") - 1]
        if isinstance(stream.frames, VideoFrames) and np.diff(keyframes).all():
            sample = keyframes
    pieces = np.array_split(sample, math.ceil(len(sample) / _SAMPLES_AT_ONCE))
    return PictureStatistics.merged(PictureStatistics.of(stream[piece]) for piece in pieces)


def picture_files(stream: Stream, indices: Indices) -> list[bytes]:
    """The stored image files where there are any, else lossless ones."""
    if (stored := stream.frames.encoded(indices)) is not None:
        return [picture.data for picture in stored]
    codec = picture_codec(stream.dtype.name, stream.shape[3])
    assert codec is not None
    return [encode_picture(picture, codec) for picture in stream[indices]]
