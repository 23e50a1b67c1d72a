"""What lerobot is given for training in place, as far as that can be seen without lerobot."""

import gc
import json
import pickle
import signal
import subprocess
import sys
from importlib import metadata

import numpy as np
import pyarrow.parquet as pq
import pytest

import potato_core as potato
from potato_core import Episode, Signal
from potato_core.ops.training.sources import copies
from potato_lerobot.training.launch import refuse_unlearnable, with_defaults
from potato_lerobot.training.staging import StagedDataset
from tests.lerobot.building import CAMERA, DATA, edit_info, edit_table, write_v3
from tests.support.cli import run_cli
from tests.support.hdf5_files import aloha, noise, ramp, robomimic, write_tree
from tests.support.numbered_frames import frame_number
from tests.support.rlds_files import write_toy


def meta(staged, name):
    return json.loads((staged.root / f"meta/{name}.json").read_text())


def column(staged, name):
    return staged.values(name, np.arange(staged.table.firsts[-1]))


def constant(value, lengths, fps=10, dtype=np.float32, camera="top", **signals):
    def episode(number, length):
        others = {name: np.full((length, 1), one) for name, one in signals.items()}
        fields = {"action": np.full((length, 2), value, dtype), **others}
        return Episode(str(number), fps=fps, signals=fields, streams={camera: np.full((length, 4, 4, 3), value, "u1")})

    return potato.from_episodes([episode(number, length) for number, length in enumerate(lengths)])


@pytest.fixture
def folder(tmp_path):
    for number, length in enumerate((5, 3)):
        write_tree(tmp_path / f"aloha/episode_{number}.hdf5", aloha(length, start=100 * number))
    return tmp_path / "aloha"


def test_hdf5_has_the_names_values_and_statistics_of_an_export(folder, tmp_path):
    view = potato.open(folder).with_task("fold")
    staged = StagedDataset(view)
    potato.export(view, tmp_path / "out", "lerobot", workers=1, codec="h264", consumer_check=False)
    rows = pq.read_table(tmp_path / "out/data")
    stored, figures = (json.loads((tmp_path / f"out/meta/{one}.json").read_text()) for one in ("info", "stats"))
    assert list(staged.features) == list(stored["features"])
    for name in rows.column_names:
        assert staged.features[name] == stored["features"][name]
        assert column(staged, name).tolist() == rows[name].to_pylist()
        for figure, expected in figures[name].items():
            np.testing.assert_allclose(meta(staged, "stats")[name][figure], expected, rtol=1e-6)
    assert np.array_equal(column(staged, "action"), np.concatenate([ramp(5, 14), ramp(3, 14, start=100)]))
    (images,) = staged.table.images({CAMERA: np.array([[7, 5]])})[CAMERA]
    assert np.array_equal(images, noise(3, 24, 32, 3, seed=100)[[2, 0]])
    pixels = np.concatenate([noise(5, 24, 32, 3), noise(3, 24, 32, 3, seed=100)]) / 255
    np.testing.assert_allclose(np.ravel(meta(staged, "stats")[CAMERA]["mean"]), pixels.mean((0, 1, 2)))


def test_a_lerobot_dataset_keeps_its_names_and_task_numbers(tmp_path):
    declared = {"dtype": "float32", "shape": [1], "names": None}
    root = write_v3(tmp_path, video=True, columns={"done": (declared, np.ones(9, "f4"))})
    staged = StagedDataset(potato.open(root)[1:])
    assert staged.features == json.loads((root / "meta/info.json").read_text())["features"]
    assert (staged.tasks, column(staged, "task_index").tolist()) == (["pick", "place"], [1, 1, 1, 1, 0, 0])
    assert frame_number(staged.table.images({CAMERA: np.array([[4]])})[CAMERA][0][0]) == 7


def test_a_chosen_action_replaces_that_of_a_lerobot_dataset(tmp_path):
    columns = {"command": ({"dtype": "float32", "shape": [1], "names": None}, np.full(9, 5, "f4"))}
    staged = StagedDataset(potato.open(write_v3(tmp_path, columns=columns)).with_action("command"))
    assert column(staged, "action").tolist() == [5] * 9


def test_a_policy_finds_the_action_of_a_lerobot_dataset_with_other_names(tmp_path):
    root = write_v3(tmp_path)
    edit_table(root / DATA, {"actions": pq.read_table(root / DATA)["action"]}, drop=["action"])
    edit_info(root, lambda info: info["features"].update(actions=info["features"].pop("action")))
    assert column(StagedDataset(root), "actions")[:, 0].tolist() == list(range(9))
    assert column(StagedDataset(root, for_policy=True), "action")[:, 0].tolist() == list(range(9))


def test_a_mix_lists_episodes_by_weight_and_has_their_statistics():
    staged = StagedDataset(potato.mix([constant(0, (3, 4)), constant(9, (2,)), constant(200, (30,))], [3, 0, 1]))
    actions, figures = column(staged, "action")[:, 0], meta(staged, "stats")
    assert np.mean(actions == 0) == pytest.approx(0.75, rel=0.01)
    assert set(actions) == {0, 200}
    assert (figures["action"]["mean"][0], figures["action"]["std"][0]) == pytest.approx((actions.mean(), actions.std()))
    assert np.ravel(figures[CAMERA]["mean"])[0] == pytest.approx(50 / 255, rel=0.05)
    listed = pq.read_table(staged.root / "meta/episodes").to_pylist()
    assert all(len(set(actions[one["dataset_from_index"] : one["dataset_to_index"]])) == 1 for one in listed)
    images = staged.table.images({CAMERA: np.arange(len(actions))[:, None]})[CAMERA]
    assert [one.max() for one in images] == actions.tolist()


@pytest.mark.parametrize("counts", [(1, 1, 1), (3, 50, 7), (20_000, 3_000, 11), (90_000, 70_000, 40_000)])
def test_shares_follow_the_weights_and_no_episode_is_left_out(counts):
    lengths, weights = [np.random.default_rng(count).integers(20, 200, count) for count in counts], [0.5, 0.3, 0.2]
    listed = copies(lengths, weights)
    frames = np.add.reduceat(listed * np.concatenate(lengths), np.cumsum([0, *counts[:-1]]))
    assert listed.min() >= 1
    np.testing.assert_allclose(frames / frames.sum(), weights, rtol=0.02)


def test_an_epoch_too_long_to_shuffle_is_refused():
    with pytest.raises(potato.OptionError, match="source 1 would have 1,000,001,000,000 frames"):
        copies([np.array([10]), np.array([10**6])], [10**6, 1])


def test_sources_may_differ_in_what_no_policy_uses():
    staged = StagedDataset([constant(1, (2,), effort=1.0), constant(2, (1,), fps=10.01, dtype=np.float64)])
    assert column(staged, "action").tolist() == [[1, 1], [1, 1], [2, 2]]
    assert "effort" not in staged.features
    assert staged.losses == ["effort: left out, since the episodes differ in them."]


def test_differences_that_matter_are_refused_together():
    sources = [constant(1, (2,)), constant(2, (2,), fps=30, camera="front")]
    with pytest.raises(potato.IncompatibleError, match="one policy cannot be trained on") as caught:
        StagedDataset(sources)
    assert all(remedy in str(caught.value) for remedy in ("--rename top=NAME", "--fps 10"))
    assert StagedDataset([sources[0], constant(2, (2,), camera="front")], common=True).table.cameras == {}


def test_held_out_episodes_are_left_out_unless_asked_for(tmp_path):
    path = write_tree(tmp_path / "lift.hdf5", robomimic((0, 1, 2)) | {"mask/valid": np.array(["demo_1"], "S")})
    staged = StagedDataset(path)
    assert column(staged, "action")[::5, 0].tolist() == [0, 2]
    assert "--split all keeps them" in staged.notes[0]
    assert meta(StagedDataset(potato.open(path, split="all")), "info")["total_episodes"] == 3


def test_a_damaged_episode_stops_it_before_training(folder):
    file = folder / "episode_1.hdf5"
    file.write_bytes(file.read_bytes()[:3000])
    with pytest.raises(potato.CorruptDataError, match=r"(?s)1 of 2 episodes cannot be trained on\..*--only-usable"):
        StagedDataset(folder)


def test_what_no_policy_could_learn_is_refused():
    broken = Episode("bad", fps=10, signals={"action": [[0.0, 0.0], [0.0, np.nan]]})
    sound = broken.replace(episode_id="good", signals={"action": np.zeros((3, 2))})
    with pytest.raises(potato.IncompatibleError, match="action has NaN or infinity in episode bad,"):
        refuse_unlearnable(StagedDataset(potato.from_episodes([sound, broken])), needs_action=True)
    passive = potato.from_episodes([Episode("0", fps=10, signals=[Signal("speed", [1.0])])])
    with pytest.raises(potato.IncompatibleError, match="--action"):
        refuse_unlearnable(StagedDataset(passive), needs_action=True)


def test_a_copy_reads_the_same_and_the_folder_goes_with_the_last(folder):
    staged = StagedDataset(potato.open(folder).with_signal("twice", lambda episode: 2 * episode.signals["action"][:]))
    copy, root = pickle.loads(pickle.dumps(staged)), staged.root
    del staged
    gc.collect()
    assert np.array_equal(column(copy, "twice"), 2 * column(copy, "action"))
    del copy
    gc.collect()
    assert not root.exists()


def test_the_digest_follows_the_data_and_not_its_place(tmp_path, s3):
    here = potato.open(write_toy(tmp_path / "toy"))
    url = s3.upload(tmp_path / "toy")
    there, mirrored = (potato.open(one, storage_options=s3.options) for one in (url, f"simplecache::{url}"))
    camera = here.schema.streams[0].name
    views = (here, there, mirrored, here[:2], here.flip(camera), here.with_task("other"))
    digests = [StagedDataset(view).table.digest() for view in views]
    assert digests[0] == digests[1] == digests[2]
    assert len(set(digests)) == 4


def test_a_hub_repository_that_the_user_names_is_still_pushed_to():
    assert "--policy.push_to_hub=false" not in with_defaults(["--policy.type=act", "--policy.repo_id", "ann/act"])
    with pytest.raises(potato.OptionError, match="Leave out --dataset.root"):
        with_defaults(["--dataset.root=other"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["a", "--", "--policy.type=act"], "lerobot is not installed. In Python 3.12 or later, install it with: pip"),
        (["a", "--weights", "1,2", "--", "--policy.type=act"], "one number for each source: 1"),
        (["a", "--weights", "x", "--", "--policy.type=act"], "not a list of numbers"),
        (["a"], "-- --policy.type=act"),
        (["a", "--policy.type=act"], "unrecognized arguments"),
    ],
)
def test_the_command_says_what_it_lacks(words, message):
    assert message in run_cli("train", *words, status=2).stderr


def test_an_untested_lerobot_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(metadata, "version", lambda name: "0.8.0")
    assert "lerobot 0.8.0 is installed" in run_cli("train", "a", "--", "--policy.type=act", status=2).stderr
    with pytest.raises(potato.MissingDependencyError, match=r"PotatoDataset needs lerobot 0\.6\.1 or 0\.7\.1"):
        from potato_lerobot.training import PotatoDataset  # noqa: F401


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_terminated_run_leaves_no_copy_of_the_signals(tmp_path, monkeypatch, number):
    script = f"""
import os, signal
from potato_core.ops.training.scratch import Scratch, removing_scratch_on_termination
signal.signal({number:d}, signal.SIG_DFL)
with removing_scratch_on_termination():
    scratch = Scratch()
    if (worker := os.fork()) == 0:
        signal.raise_signal({number:d})
    os.waitpid(worker, 0)
    (scratch.path / "rows").write_text("still here after the worker's end")
    signal.raise_signal({number:d})
"""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -number
    assert not list(tmp_path.iterdir())
