"""The ceiling for a loader of JPEG images: every core does nothing but decode files that are already in memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import protocol
import simplejpeg

import potato_core as potato
from potato_core.engines.engine import usable_cores


def decode(samples: list[tuple[bytes, ...]]) -> int:
    height, width, _, _ = simplejpeg.decode_jpeg_header(samples[0][0])
    out = np.empty((height, width, 3), np.uint8)
    for files in samples:
        for file in files:
            simplejpeg.decode_jpeg(file, buffer=out)
    return len(samples)


def main() -> None:
    url, settings = protocol.arguments()
    samples = []
    for episode in potato.open(url):
        cameras = [stream.frames.encoded(np.arange(len(stream))) for stream in episode.streams.values()]
        samples += [tuple(image.data for image in images) for images in zip(*cameras, strict=True)]
    batches = [samples[start : start + protocol.BATCH_SIZE] for start in range(0, len(samples), protocol.BATCH_SIZE)]
    with ThreadPoolExecutor(usable_cores()) as threads:
        protocol.answer(**protocol.timed(lambda: threads.map(decode, batches), settings["runs"]))


if __name__ == "__main__":
    main()
