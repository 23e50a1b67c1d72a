import numpy as np
import pytest

import potato_core as potato
from tests.support.rlds_files import read_everything


def test_the_further_figures_of_all_features(corpus):
    dataset = potato.open(corpus / "rlds/generated_all_features", split="train")
    assert [episode.metadata["episode_metadata/episode_id"] for episode in dataset] == [6, 5, 4, 0, 3, 1, 2]
    assert [episode.num_frames for episode in dataset] == [3, 2, 6, 5, 4, 3, 1]
    values = {name.removeprefix("observation/"): value for name, value in read_everything(dataset[0]).items()}
    sums = {"crop": 30440, "mask": 1754, "wrist_image": 441439, "depth_u16": 38898129, "depth_f32": 2331.817641019821}
    for name, total in sums.items():
        assert sum(frame.sum(dtype=np.float64) for frame in values[name]) == pytest.approx(total, rel=1e-9)
    lengths = [list(map(len, values[name])) for name in ("objects/id", "objects/xy", "history", "clip")]
    assert lengths == [[0, 1, 2], [0, 1, 2], [2, 2, 2], [2, 2, 2]]
    assert [grid.shape for grid in values["grid"]] == [(1, 2), (2, 3), (3, 2)]
    last = [values[name][-1].item() for name in ("time_f64", "time_f64_bytes", "counter_u64")]
    assert last == [1700000640.0, 1700000600.2, 2**63 + 2]


def test_array_record_gives_the_same_episodes(corpus):
    plain, packed = (
        potato.open(corpus / f"rlds/generated_{name}", split="train") for name in ("all_features", "array_record")
    )
    np.testing.assert_equal(list(map(read_everything, packed)), list(map(read_everything, plain)))


def test_the_quirks_of_bridge_are_kept_as_they_are(corpus):
    dataset = potato.open(corpus / "rlds/octo_bridge")
    assert len(set(dataset.episode_ids)) == 50 > len({ep.metadata["episode_metadata/episode_id"] for ep in dataset})
    assert not np.any(dataset.column("is_last"))
    episode = dataset[0]
    assert (episode.num_frames, episode.fps, episode.metadata["episode_metadata/has_image_0"]) == (10, 5, False)
    assert [bool(stream[:].any()) for stream in episode.streams.values()] == [True, True, True, False]
    assert not any("embedding" in name for name in episode.series)


def test_every_published_spec_opens(corpus):
    specs = {info.parent.name: potato.open(info) for info in corpus.glob("rlds/specs/*/dataset_info.json")}
    assert {name: len(members) for name, members in specs["plex_robosuite"].splits.items()} == {"val": 48, "train": 402}
    for name, dataset in specs.items():
        assert "action" in {signal.role for signal in dataset.schema.signals}
        assert dataset.schema.extras == (("observation/receptacles",) if name == "tidybot" else ())
        with pytest.raises(potato.SourceNotFoundError, match="-00000-of-"):
            dataset[0]
    streams = specs["nyu_franka_play_dataset_converted_externally_to_rlds"].schema.streams
    assert [stream.modality for stream in streams] == ["depth", "depth", "color", "color"]
    observation = next(one for one in specs["d4rl_adroit_door"].schema.signals if one.name == "observation")
    assert (observation.row_shape, observation.role) == ((39,), "state")


@pytest.mark.parametrize(
    ("spec", "name"), [("bc_z", "action/future/xyz_residual"), ("fractal20220817_data", "observation/orientation_box")]
)
def test_specs_that_have_only_features(corpus, tmp_path, spec, name):
    (tmp_path / "features.json").write_bytes((corpus / "rlds/specs" / spec / "features.json").read_bytes())
    (tmp_path / "dataset_info.json").write_text(f'{{"name": "{spec}"}}')
    dataset = potato.open(tmp_path)
    assert name in {signal.name for signal in dataset.schema.signals}
    assert dataset.metadata["fps_source"] == "published"
