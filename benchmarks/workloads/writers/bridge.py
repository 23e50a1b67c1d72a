"""Write the bridge workload with TFDS: RLDS episodes with two JPEG cameras."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from synthetic import footage, trajectory

tfds.core.utils.gcs_utils._is_gcs_disabled = True

EPISODES, STEPS, SIDE, SHARDS = 400, 40, 256, 8
CAMERAS = ["image_0", "image_1"]


class BridgeWorkload(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self) -> tfds.core.DatasetInfo:
        vector = tfds.features.Tensor(shape=(7,), dtype=np.float32)
        cameras = {name: tfds.features.Image(shape=(SIDE, SIDE, 3), encoding_format="jpeg") for name in CAMERAS}
        step = {
            "observation": {"state": vector, **cameras},
            "action": vector,
            "language_instruction": tfds.features.Text(),
            "reward": np.float32,
            "discount": np.float32,
            "is_first": np.bool_,
            "is_last": np.bool_,
            "is_terminal": np.bool_,
        }
        episode = {"steps": tfds.features.Dataset(step), "episode_metadata": {"episode_id": np.int32}}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(episode))

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        rng = np.random.default_rng(3)
        for episode in range(EPISODES):
            yield episode, {"steps": list(steps(rng)), "episode_metadata": {"episode_id": episode}}


def steps(rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    states, actions = trajectory(rng, STEPS, 7), trajectory(rng, STEPS, 7)
    cameras = {name: footage(rng, STEPS, SIDE, SIDE, grain=9) for name in CAMERAS}
    for step in range(STEPS):
        last = step == STEPS - 1
        yield {
            "observation": {"state": states[step]} | {name: next(frames) for name, frames in cameras.items()},
            "action": actions[step],
            "language_instruction": "put the spoon on the towel",
            "reward": float(last),
            "discount": 1.0,
            "is_first": step == 0,
            "is_last": last,
            "is_terminal": last,
        }


def write(root: Path) -> None:
    config = tfds.download.DownloadConfig(num_shards=SHARDS, try_download_gcs=False)
    BridgeWorkload(data_dir=root).download_and_prepare(download_config=config)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
