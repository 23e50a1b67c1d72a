"""A part's camera frames: finding those that can be copied, and encoding the others."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from potato_core.media import VideoFrames, VideoWriter, copy_key, encode_picture
from potato_core.plugins import Indices, OutputError, Source, Stream, progress
from potato_core.plugins.writing import Job
from potato_core.statistics import PictureStatistics
from potato_lerobot.writing.cameras import CameraPlan, image_codec
from potato_lerobot.writing.output import LeRobotOutput, staged
from potato_lerobot.writing.statistics import DecodedSample, sampled_statistics


class VideoSpan(NamedTuple):
    """Where one episode's video is, before it is copied to its final file. Only integers, to keep summaries small."""

    #: A digest of its `copy_key`. Spans with equal keys can share a file.
    key: int
    size: int
    #: Its first frame in the part's staged video, or in the source's own file.
    start: int
    #: A digest of the source file's URL, or 0 for a staged span.
    source: int


def video_name(place: int) -> str:
    return f"camera-{place}.mp4"


def stage_video(
    output: LeRobotOutput, job: Job, part: int, place: int, streams: Sequence[Stream]
) -> tuple[list[VideoSpan], list[PictureStatistics]]:
    camera = output.cameras[place]
    spans: dict[int, VideoSpan] = {}
    described: dict[int, PictureStatistics] = {}
    for number, stream in enumerate(streams):
        run = camera.runs.get(output.parts[part][number])
        key = run.key if run else camera.packet_key(stream.frames)
        if isinstance(stream.frames, VideoFrames) and key:
            spans[number] = _span(stream.frames, key, stream.frames.url)
            described[number] = sampled_statistics(stream, output)

    if rest := [number for number in range(len(streams)) if number not in spans]:
        assert camera.settings is not None
        with staged(job, part, video_name(place)).local_file(is_scratch=True) as path:
            starts = []
            with VideoWriter(path, output.fps, replace(camera.settings, threads=job.threads)) as writer:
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


def _span(frames: VideoFrames, key: str, source: str) -> VideoSpan:
    size = frames.source.size * len(frames) // frames.info.num_frames
    return VideoSpan(_digest(key), size, int(frames.start), _digest(source) if source else 0)


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(text).encode(), digest_size=7).digest(), "big") + 1


def _encode(camera: CameraPlan, stream: Stream, writer: VideoWriter) -> PictureStatistics:
    sample = DecodedSample(len(stream))
    writer.start_group()
    with progress(f"Encoding {camera.name}", len(stream), "pictures") as advance:
        for batch in stream.batches():
            writer.write(batch if camera.scale is None else camera.scale.quantise(batch))
            sample.add(batch)
            advance(len(batch))
    return sample.statistics()


def image_files(stream: Stream, indices: Indices) -> list[bytes]:
    """These frames as image files: the source's own if it has them, or else encoded losslessly."""
    if (stored := stream.frames.encoded(indices)) is not None:
        return [image.data for image in stored]
    codec = image_codec(stream.dtype.name, stream.shape[3])
    assert codec is not None
    return [encode_picture(image, codec) for image in stream[indices]]
