"""`tf.data` as Open X recipes use it: windows on whole episodes, a shuffle of encoded frames, and decoding last."""

import itertools
from typing import Any

import numpy as np
import protocol
import tensorflow as tf
import tensorflow_datasets as tfds

tfds.core.utils.gcs_utils._is_gcs_disabled = True

CAMERAS = ["observation/image_0", "observation/image_1"]


def windowed(episode: dict[str, Any]) -> dict[str, Any]:
    steps = episode["steps"]
    last = tf.shape(steps["action"])[0] - 1
    wanted = tf.range(last + 1)[:, None] + tf.range(protocol.HORIZON)
    observed = {f"observation/{key}": values for key, values in steps["observation"].items()}
    return {"action": tf.gather(steps["action"], tf.minimum(wanted, last)), "action_is_pad": wanted > last, **observed}


def main() -> None:
    directory, settings = protocol.arguments()

    def image(file: Any) -> Any:
        pixels = tf.io.decode_jpeg(file, 3, dct_method=settings["dct"])
        return tf.cast(tf.image.resize(pixels, settings["resize"]), tf.uint8) if settings.get("resize") else pixels

    def decoded(frame: dict[str, Any]) -> dict[str, Any]:
        return frame | {key: image(frame[key]) for key in CAMERAS}

    config = tfds.ReadConfig(
        try_autocache=False, interleave_cycle_length=2, interleave_block_length=1, override_buffer_size=256 * 1024
    )
    episodes = tfds.builder_from_directory(directory).as_dataset(
        split="train", shuffle_files=True, decoders={"steps": tfds.decode.SkipDecoding()}, read_config=config
    )
    frames = episodes.map(windowed).unbatch()
    frames = (frames.cache() if settings["cache"] else frames).repeat().shuffle(settings["buffer"])
    decoding = frames.map(decoded, num_parallel_calls=settings["parallel"], deterministic=False)
    batches = iter(decoding.batch(settings["batch_size"]).prefetch(2))
    np.savez(settings["peer_batch"], **next(batches))

    def run() -> list[int]:
        return [settings["batch_size"] for _ in itertools.islice(batches, settings["batches"])]

    run()
    protocol.answer(**protocol.timed(run, settings["runs"]))


if __name__ == "__main__":
    main()
