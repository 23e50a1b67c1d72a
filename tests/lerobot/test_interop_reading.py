"""The real lerobot writes a dataset, and Potato reads what lerobot reads."""

from pathlib import Path

import numpy as np
import pytest

import peers
import potato_core as potato

pytestmark = pytest.mark.interop
SCRIPTS = Path(__file__).parent / "peer_scripts"


@pytest.fixture(scope="module", params=["lerobot", "lerobot-v2"])
def recorded(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("recorded") / "dataset"
    peers.run(request.param, SCRIPTS / "recording.py", root)
    return potato.open(root), dict(np.load(f"{root}.npz"))


def test_values_and_tasks(recorded):
    dataset, seen = recorded
    assert [episode.num_frames for episode in dataset] == [7, 10, 6, 5]
    assert {field.name for field in dataset[0].fields} == set(seen) - {"task", "window"}
    for name in dataset[0].signals:
        np.testing.assert_array_equal(np.concatenate([episode.signals[name][:] for episode in dataset]), seen[name])
    assert [text for episode in dataset for text in episode.instructions] == seen["task"].tolist()
    assert dataset[0].signals["observation.state"].names == ("a", "b", "c")


def test_pixels(recorded):
    dataset, seen = recorded
    for name in dataset[0].streams:
        np.testing.assert_array_equal(
            np.concatenate([episode.streams[name][:] for episode in dataset]), seen[name], name
        )


def test_check_finds_no_error(recorded):
    assert not potato.check(recorded[0], deep=True).errors
