"""LeRobot trains on what torchcodec decodes, so Potato's pixels must be the same."""

import numpy as np
import pytest

import peers
import potato_core as potato
from potato_core.media import VideoFrames, VideoSettings, VideoWriter
from potato_core.model.stream import Stream
from potato_core.storage.source import Source
from tests.support.manifests import write_manifest
from tests.support.numbered_frames import frame_numbers, numbered_frames, write_numbered_video
from tests.support.turned_images import write_turned_video

pytestmark = pytest.mark.interop

ORDER = [11, 0, 19, 6, 7, 1]
DECODE = f"""
import sys
import numpy as np
from torchcodec.decoders import VideoDecoder

for path in sys.argv[1:]:
    frames = VideoDecoder(path, seek_mode="approximate", dimension_order="NHWC").get_frames_at({ORDER})
    np.savez(path + ".npz", pictures=frames.data.numpy(), times=frames.pts_seconds.numpy())
"""


def test_torchcodec_sees_the_same_pixels_and_times(tmp_path):
    paths = [
        write_numbered_video(tmp_path / "narrow.mp4", 20, width=88),
        write_numbered_video(tmp_path / "bt709.mp4", 20, options={"colorspace": "bt709"}),
    ]
    for name in ("av1", "h264", "hevc", "vp9", "h264-lossless"):
        encoded, joined = tmp_path / f"{name}.mp4", tmp_path / f"{name}-joined.mp4"
        with VideoWriter(encoded, 30, VideoSettings(name.partition("-")[0], lossless="-" in name)) as writer:
            for first, count in ((0, 7), (7, 13)):
                writer.start_group()
                writer.write(numbered_frames(count, first, 96, 128))
        with VideoWriter(joined, 30) as writer:
            writer.copy(VideoFrames(Source(encoded), 0, 7))
            writer.copy(VideoFrames(Source(encoded), 7))
        paths += [encoded, joined]
    (script := tmp_path / "decode.py").write_text(DECODE)
    peers.run("lerobot", script, *map(str, paths))

    for path in paths:
        theirs = np.load(f"{path}.npz")
        assert frame_numbers(theirs["pictures"]) == ORDER, path.name
        np.testing.assert_allclose(theirs["times"], np.array(ORDER) / 30, atol=1e-9, err_msg=path.name)
        ours = Stream("top", VideoFrames(Source(path)))[ORDER]
        np.testing.assert_array_equal(ours, theirs["pictures"], err_msg=path.name)


SEEN_BY_LEROBOT = """
import sys
import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

for backend in ("torchcodec", "pyav"):
    dataset = LeRobotDataset("lab/set", root=sys.argv[1], video_backend=backend)
    pictures = [dataset[row]["observation.images.top"].permute(1, 2, 0).numpy() * 255 for row in range(len(dataset))]
    np.save(f"{sys.argv[1]}-{backend}.npy", pictures)
"""


def test_both_of_lerobots_decoders_see_an_export_upright_and_at_the_given_rate(tmp_path):
    write_numbered_video(tmp_path / "in/a/top.mp4", 6, height=64, width=64)
    write_turned_video(tmp_path / "in/b/top.mp4", 6, "clockwise", first=6, height=64, width=64)
    for name in "ab":
        series, streams = [{"name": "action", "values": [[0]] * 6}], [{"name": "top", "url": "top.mp4"}]
        write_manifest(tmp_path / "in" / name, fps=30, instruction="wave", series=series, streams=streams)
    potato.export(potato.open(tmp_path / "in", fps=12), tmp_path / "out", format="lerobot", workers=1)
    (script := tmp_path / "load.py").write_text(SEEN_BY_LEROBOT)
    peers.run("lerobot", script, str(tmp_path / "out"))
    for backend in ("torchcodec", "pyav"):
        images = np.load(tmp_path / f"out-{backend}.npy")
        assert frame_numbers([*images[:6], *np.rot90(images[6:], 1, (1, 2))]) == [*range(12)]
