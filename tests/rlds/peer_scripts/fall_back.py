"""Read with Potato, where TFDS is installed. Arguments: a folder that holds Potato, then datasets."""

import json
import sys

sys.path.append(sys.argv[1])

import potato_core as potato

episode, hostile = map(potato.read, sys.argv[2:])
found = {"action": episode.signals["action"][:].tolist(), "early": "tensorflow_datasets" in sys.modules}

import tensorflow_datasets as tfds  # noqa: E402

tfds.core.utils.gcs_utils._is_gcs_disabled = True
found["box"] = episode.extras["box"].read().tolist()
found["words"] = {language: word.decode() for language, word in episode.extras["words"].read().items()}
try:
    hostile.extras["box"].read()
except potato.IncompatibleError as error:
    found["refusal"], found["imported"] = str(error), "named_by_the_dataset" in sys.modules
print(json.dumps(found))
