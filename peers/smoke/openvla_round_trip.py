"""Encode an image with TFDS, and decode it with TensorFlow."""

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

tfds.core.utils.gcs_utils._is_gcs_disabled = True
image = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
assert np.array_equal(tf.io.decode_image(tfds.features.Image().encode_example(image)), image)
