"""TFDS writes, and Potato reads what TFDS reads."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import peers
import potato_core as potato
from tests.support.rlds_files import read_everything

pytestmark = pytest.mark.interop
SCRIPTS = Path(__file__).parent / "peer_scripts"
PACKAGES = Path(__file__).parents[2] / "packages"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    root = tmp_path_factory.mktemp("tfds")
    peers.run("tfds", SCRIPTS / "write_and_read.py", root)
    return root, pickle.loads((root / "expected.pickle").read_bytes())


def listed(value):
    return list(map(listed, value)) if isinstance(value, list) else np.asarray(value).tolist()


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_the_same_values_and_pixels(written, file_format):
    root, expected = written
    dataset = potato.open(root / file_format, split="train")
    for episode, steps in zip(dataset, expected["episodes"], strict=True):
        values = read_everything(episode)
        assert set(values) == set(steps[0])
        assert list(episode.instructions) == [step["language_instruction"] for step in steps]
        for name, found in values.items():
            wanted = [step[name] for step in steps]
            if name == "observation/jpeg":
                # TensorFlow decodes JPEG with the fast, less exact transform.
                np.testing.assert_allclose(np.array(found, int), wanted, atol=4)
            else:
                assert listed(found) == wanted, name


def test_the_same_splits(written):
    root, expected = written
    for split, numbers in expected["splits"].items():
        assert [episode.metadata["number"] for episode in potato.open(root / "tfrecord", split=split)] == numbers


def test_the_fallback_decodes_through_tfds_and_imports_nothing_that_a_dataset_names(written, tmp_path):
    site, sound = tmp_path / "site", written[0] / "foreign/sample/1.0.0"
    install = [sys.executable, "-m", "uv", "pip", "install", "-q", "--no-deps", "--python", peers.python("tfds")]
    ours = [PACKAGES / "potato-core", PACKAGES / "potato-rlds"]
    subprocess.run([*install, "--target", site, *ours, "pluggy", "google-crc32c"], check=True)
    (site / "named_by_the_dataset.py").touch()
    features = shutil.copytree(sound, tmp_path / "hostile") / "features.json"
    features.write_text(
        features.read_text().replace("tensorflow_datasets.core.features.bounding_boxes", "named_by_the_dataset")
    )

    found = json.loads(peers.run("tfds", SCRIPTS / "fall_back.py", site, sound, features.parent).splitlines()[-1])
    assert "import it yourself" in found.pop("refusal")
    assert found == {
        "action": [1, 1],
        "early": False,
        "box": [[0, 0.25, 0.5, 0.5], [0, 0.25, 0.5, 1]],
        "words": {"de": "Hut", "en": "hat"},
        "imported": False,
    }
