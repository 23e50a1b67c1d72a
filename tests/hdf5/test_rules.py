import h5py
import pytest

import potato_core as potato
from potato_core.storage import Source
from potato_hdf5 import plugin
from tests.support.hdf5_files import aloha, capture, ramp, robomimic, write_tree

UNWRITTEN = {"shape": (5, 16, 16, 3), "dtype": "u1", "chunks": (1, 16, 16, 3)}


def findings(path):
    reader = plugin.read(Source(path), {}, False)
    rules = plugin.check(reader)
    found = list(rules.dataset())
    for position in range(len(reader)):
        found += rules.episode(position, reader.episode(position))
    assert {finding.code for finding in found} <= set(rules.codes)
    return [(finding.code, finding.severity, finding.episode, finding.field) for finding in found]


@pytest.mark.parametrize("tree", [aloha(), capture(), robomimic() | {"data@total": 10}])
def test_sound_files_give_nothing(tmp_path, tree):
    assert findings(write_tree(tmp_path / "a.h5", tree)) == findings(tmp_path) == []


@pytest.mark.filterwarnings("ignore:.*cannot be read")
@pytest.mark.parametrize(
    ("defect", "expected"),
    [
        ({"data@total": 11}, ("hdf5-total", "warning", None, None)),
        ({"data/demo_1@num_samples": 322}, ("hdf5-num-samples", "warning", "demo_1", None)),
        ({"mask/train": ["demo_0", "demo_7"]}, ("hdf5-mask", "warning", None, "mask/train")),
        ({"scene/mesh": ramp(5000)}, ("hdf5-unread", "warning", None, "scene/mesh")),
        ({"data/demo_0/obs/mat": ramp(15, 3)}, ("hdf5-row-count", "warning", "demo_0", "obs/mat")),
        ({"data/demo_0/obs/wrist": UNWRITTEN}, ("hdf5-unwritten", "error", "demo_0", "obs/wrist")),
        ({"data/demo_0/rewards": {"shape": (5,), "dtype": "f4"}}, ("hdf5-unwritten", "warning", "demo_0", "rewards")),
        ({"data/demo_0/x": h5py.ExternalLink("b.h5", "/x")}, ("hdf5-outside-data", "error", "demo_0", "x")),
    ],
)
def test_defects(tmp_path, defect, expected):
    assert findings(write_tree(tmp_path / "a.h5", robomimic() | defect)) == [expected]


def test_a_folder_names_episodes_by_their_file(tmp_path):
    write_tree(tmp_path / "a.h5", robomimic())
    write_tree(tmp_path / "b.h5", robomimic() | {"data/demo_1@num_samples": 9})
    assert findings(tmp_path) == [("hdf5-num-samples", "warning", "b/demo_1", None)]


def test_a_gap_in_a_folder(tmp_path):
    for number in (0, 2):
        write_tree(tmp_path / f"episode_{number}.hdf5", aloha())
    with pytest.warns(potato.PotatoWarning, match="has no episode_1.hdf5"):
        assert findings(tmp_path) == [("hdf5-gap", "warning", None, None)]


def test_potatos_own_output_gives_nothing(tmp_path):
    stale = {"data@total": 11, "data/demo_1@num_samples": 322}
    potato.export(write_tree(tmp_path / "a.h5", robomimic() | stale), tmp_path / "b.h5", format="hdf5", workers=1)
    assert findings(tmp_path / "b.h5") == []


def test_stale_counts_in_the_corpus(corpus):
    codes = [code for code, *_ in findings(corpus / "hdf5/robomimic_stale_counts.hdf5")]
    assert codes == ["hdf5-total"] + ["hdf5-num-samples"] * 5


def test_a_mask_that_a_renumbering_left_behind(tmp_path):
    source = write_tree(tmp_path / "a.h5", robomimic() | {"mask/train": ["demo_0"]})
    potato.export(source, out := tmp_path / "b.h5", format="hdf5", workers=1)
    with h5py.File(out, "r+") as file:
        for old, new in (("demo_0", "spare"), ("demo_1", "demo_0"), ("spare", "demo_1")):
            file["data"].move(old, new)
    assert ("hdf5-mask", "error", None, "mask/train") in findings(out)
