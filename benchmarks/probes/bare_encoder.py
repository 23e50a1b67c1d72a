"""Encode an ALOHA folder's images with PyAV and LeRobot's AV1 settings, and do nothing else.

Arguments: dataset, output folder, processes, and SVT-AV1's level of parallelism (0 for its own choice).
The clock starts once every image is in memory.
"""

import json
import multiprocessing
import os
import sys
import time
from pathlib import Path

import av
import h5py
import numpy as np

FPS = 50
clips: dict[str, np.ndarray] = {}


def encode(name: str, out: Path, parallelism: int) -> None:
    options = {"g": "2", "crf": "30", "preset": "12", "svtav1-params": f"lp={parallelism}"}
    reformatter = av.video.reformatter.VideoReformatter()
    with av.open(str(out / f"{name}.mp4"), "w") as container:
        stream = container.add_stream("libsvtav1", FPS, options=options)
        stream.height, stream.width = clips[name].shape[1:3]
        stream.pix_fmt = "yuv420p"
        for image in clips[name]:
            frame = av.VideoFrame.from_numpy_buffer(image, "rgb24")
            container.mux(stream.encode(reformatter.reformat(frame, format="yuv420p", threads=1)))
        container.mux(stream.encode())


def main(dataset: Path, out: Path, processes: int, parallelism: int) -> None:
    os.environ["SVT_LOG"] = "1"
    for path in sorted(dataset.glob("*.hdf5")):
        with h5py.File(path) as file:
            clips.update({f"{path.stem}-{name}": frames[:] for name, frames in file["observations/images"].items()})
    out.mkdir()
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        started = time.perf_counter()
        pool.starmap(encode, [(name, out, parallelism) for name in clips], chunksize=1)
        print(json.dumps({"seconds": time.perf_counter() - started}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
