"""Workloads of real footage: a short public dataset, merged with itself so that an epoch takes long enough to time."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import peers


class RealFootage(NamedTuple):
    """`dataset` lies in the corpus. Without one, lerobot encodes generated images as `codec`."""

    dataset: str
    copies: int
    codec: str
    missing_cameras: tuple[str, ...] = ()

    def write(self, out: Path) -> None:
        import potato_core as potato

        with tempfile.TemporaryDirectory() as scratch:
            if has_corpus():
                source = potato.open(Path(os.environ["POTATO_CORPUS"], self.dataset))
                for camera in self.missing_cameras:
                    source = source.drop(camera)
            else:
                peers.run("lerobot", Path(__file__).parent / "writers/footage.py", f"{scratch}/footage", self.codec)
                source = potato.open(f"{scratch}/footage")
            potato.merge([source] * self.copies, out, "lerobot", consumer_check=False)


def has_corpus() -> bool:
    return bool(os.environ.get("POTATO_CORPUS"))


REAL = {
    "real-av1": RealFootage("lerobot/cr5_v21_banana", 6, "av1"),
    "real-h264": RealFootage(
        "lerobot/droid_v30_slice",
        12,
        "h264",
        ("observation.image.wrist_image_left", "observation.image.exterior_image_1_left"),
    ),
}
