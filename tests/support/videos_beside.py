"""Small videos that lie beside an HDF5 recording, written with PyAV."""

import av
import numpy as np


def write_video(path, frames, fps=30):
    """Each frame's brightness is 20 times its index."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", rate=fps, width=32, height=32, pix_fmt="yuv420p")
        for index in range(frames):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), 20 * index, "u1"), "rgb24")))
        file.mux(stream.encode())
    return path
