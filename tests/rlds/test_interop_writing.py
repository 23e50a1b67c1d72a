"""Potato writes, and `tfds.builder_from_directory` sees the source's values, task and images."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import peers
import potato_core as potato
from potato_core import Episode
from tests.support import rlds_files as files
from tests.support.numbered_frames import numbered_frames

pytestmark = pytest.mark.interop


@pytest.fixture(scope="module")
def seen_by_tfds(varied, tmp_path_factory):
    root = tmp_path_factory.mktemp("exported")
    sizes = [np.full((4 + n, 5, 3), n, np.uint8) for n in range(2)]
    record = {**files.toy_record(0), "steps/observation/image": files.strings(map(files.image_file, sizes))}
    steps = {**files.toy_steps(), "observation": {"image": files.image(-1, -1, 3)}}
    filmed = Episode("0", fps=5, streams={"top": numbered_frames(3)}, instruction="wave")
    sources = {
        "varied": varied,
        "sizes": potato.open(files.write_dataset(root / "source", steps, {"train": [[record]]})),
        "jpeg": potato.from_episodes([filmed]),
    }
    reports = {
        name: potato.export(source, root / name, "rlds", workers=1, **({"codec": "jpeg"} if name == "jpeg" else {}))
        for name, source in sources.items()
    }
    peers.run("tfds", Path(__file__).parent / "peer_scripts/load.py", *(root / name for name in sources))

    def pair(name):
        seen = pickle.loads((root / f"{name}.pickle").read_bytes())
        ids = potato.open(root / name).episode_ids
        assert sorted(seen) == sorted(ids)
        return zip(sources[name], map(seen.get, ids), strict=True), reports[name].renamed

    return pair


@pytest.mark.parametrize("name", ["varied", "sizes", "jpeg"])
def test_values_task_and_images(seen_by_tfds, name):
    pairs, renamed = seen_by_tfds(name)
    for episode, (_, steps) in pairs:
        last = episode.num_frames - 1
        assert [step["language_instruction"][1].decode() for step in steps] == list(episode.instructions)
        assert [(step["is_first"][1], step["is_last"][1]) for step in steps] == [
            (index == 0, index == last) for index in range(last + 1)
        ]
        assert not {"discount", "is_terminal"} & set(steps[0])
        for field in (field for field in episode.fields if field.name != "nothing"):
            for step, wanted in zip(steps, field, strict=True):
                dtype, found = step[renamed.get(field.name, field.name)]
                if field.dtype == object:
                    texts = np.array(wanted, object).ravel()
                    encoded = [text.encode() if isinstance(text, str) else text for text in texts]
                    assert np.array(found, object).ravel().tolist() == encoded
                elif name == "jpeg":
                    np.testing.assert_allclose(np.array(found), wanted, atol=10)
                else:
                    np.testing.assert_array_equal(np.array(found, dtype), wanted, strict=True)


def test_attributes_that_every_episode_has(seen_by_tfds):
    for episode, (attributes, _) in seen_by_tfds("varied")[0]:
        assert attributes == {
            "episode_metadata/number": ("int64", episode.metadata["number"]),
            "episode_metadata/gain": ("float64", 0.1),
        }
