"""Convert a tiny ALOHA file to LeRobot v3 with Forge, and read the result back."""

import subprocess
import sys
from pathlib import Path

import av
import h5py
import numpy as np
import pyarrow.parquet as pq


def main(root: Path) -> None:
    source, output = root / "aloha", root / "lerobot"
    actions = np.arange(70, dtype=np.float32).reshape(5, 14)
    source.mkdir()
    with h5py.File(source / "episode_0.hdf5", "w") as file:
        file["action"] = file["observations/qpos"] = actions
        file["observations/images/top"] = np.zeros((5, 64, 64, 3), np.uint8)

    forge = Path(sys.executable).with_name("forge")
    subprocess.run([forge, "convert", source, output, "--format", "lerobot-v3"], check=True)

    np.testing.assert_array_equal(pq.read_table(next(output.glob("data/*/*.parquet")))["action"].to_pylist(), actions)
    with av.open(next(output.rglob("*.mp4"))) as video:
        assert len(list(video.decode(video=0))) == len(actions)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
