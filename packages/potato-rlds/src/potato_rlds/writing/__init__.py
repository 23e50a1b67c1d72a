"""Writing TFRecord shards that TFDS loads."""
