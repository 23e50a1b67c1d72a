import json
import subprocess
import sys

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import potato_core as potato
from potato_core import Episode, Signal, Stream
from potato_core.plugins.writing import descriptors_of
from potato_hdf5.writing.writer import Hdf5Writer
from tests.support.hdf5_files import (
    BLUE,
    RED,
    aloha,
    capture,
    image_file,
    libero,
    noise,
    padded_rows,
    ramp,
    write_tree,
)


@pytest.fixture
def exported(tmp_path):
    def export(source, name="out.hdf5", **options):
        potato.export(source, tmp_path / name, format="hdf5", workers=1, **options)
        return potato.open(tmp_path / name)

    return export


def assert_same_episode(written, source, renames=()):
    assert (written.num_frames, written.fps, written.fps_source) == (source.num_frames, source.fps, source.fps_source)
    assert (written.instructions, written.clock is None) == (source.instructions, source.clock is None)
    assert_array_equal(written.timestamps, source.timestamps)
    fields = {field.name: field for field in written.fields}
    for field in source.fields:
        copy = fields.pop(dict(renames).get(field.name, field.name))
        assert descriptors_of(copy) == descriptors_of(field)
        assert_array_equal(copy[:], field[:], strict=True)
    assert not fields
    assert set(written.extras) == set(source.extras)
    for name, extra in source.extras.items():
        assert_equal(written.extras[name].read(), extra.read())


METADATA = {
    "success": True,
    "seed": 2**70,
    "gains": [0.5, 1.0],
    "mixed": [1, 0.5],
    "nested": {"a": [None]},
    "ep_meta": '{"stays": "text"}',
    "long": "x" * 70_000,
    "wide": list(range(20_000)),
    "zero\0": "a\0b",
    "potato": "chips",
    "empty": [],
}


def awkward_episode(number):
    return Episode(
        f"take {number}",
        fps=12.5,
        fps_source="default",
        timestamps=np.array([0.25, 1 / 3, 0.4 + number]),
        instructions=["reach", "reach", "grasp é"],
        signals=[
            Signal("action", ramp(3, dtype=np.float64, start=number), role="action", unit="m"),
            Signal("observation.state", ramp(3, 2), role="state", names=["a", "b"], metadata={"frame": "base"}),
            Signal("observation.touch/left", noise(3, 20, 20), role="observation", has_series=False),
            Signal("obs/joint_position", ramp(3, 1, dtype=np.float16), role="observation"),
            Signal("next.reward", ramp(3), role="reward"),
            Signal("note", ["a", "", "c\0"]),
            Signal("blob", [b"\xff\0", b"", b"x"]),
            Signal("force", np.zeros((3, 0))),
            Signal("force/raw", ramp(3, 2, 2, dtype=np.int8)),
        ],
        streams=[
            Stream("observation.images.top", noise(3, 5, 7, 3, seed=number), kind="overhead"),
            Stream("observation.images.top_depth", ramp(3, 5, 7, 1), modality="depth"),
            Stream("mask", noise(3, 2, 2, 2, dtype=np.int32), modality="other"),
        ],
        extras={
            "initial_state/robot": ramp(1, 9),
            "as_long_as_the_episode": ramp(3),
            "actions/raw": ramp(2),
            "model_file": "<mujoco/>",
            "task": "an extra",
            "count": np.int16(4),
            "ragged": [ramp(1), {"x": b"\0"}],
        },
        metadata=METADATA | {"task": 7, "operator": "ana", "run": number},
    )


RENAMES = {
    "action": "actions",
    "observation.state": "obs/state",
    "observation.touch/left": "obs/touch_left",
    "next.reward": "rewards",
    "force": "force_2",
    "observation.images.top": "obs/top_rgb",
    "observation.images.top_depth": "obs/top_depth",
    "mask": "obs/mask",
}


@pytest.mark.parametrize("codec", ["raw", "gzip"])
def test_nothing_is_lost(exported, codec):
    splits = {"train": [0, 1], "a/b": [1], "none": []}
    source = potato.from_episodes(map(awkward_episode, range(2)), splits=splits, metadata=METADATA)
    written = exported(source, codec=codec)
    again = exported(written, "again.hdf5")
    for dataset in (written, again):
        assert dataset.splits == splits | {"usable": [0, 1]}
        for metadata in (dataset.metadata, dataset[1].metadata):
            assert json.dumps({key: metadata[key] for key in METADATA}) == json.dumps(METADATA)
        assert (dataset.metadata["fps_is_assumed"], dataset[0].metadata["source_task"]) == (True, 7)
        assert dataset.column("actions")[1].tolist() == [1, 2, 3]
        assert [one.later_instructions for one in dataset.reader.summaries(range(2), True)] == [("grasp é",)] * 2
        for copy, episode in zip(dataset, source, strict=True):
            assert_same_episode(copy, episode, RENAMES)


def test_plain_h5py_sees_the_capture_layout(exported):
    with h5py.File(exported(potato.from_episodes([awkward_episode(0)])).url) as file:
        data, demo = file["data"], file["data/demo_0"]
        assert (data.attrs["fps"], data.attrs["total"], data.attrs["potato_version"]) == (12.5, 3, potato.__version__)
        assert json.loads(data.attrs["env_args"]) == {"env_name": "", "type": 2, "env_kwargs": {"control_freq": 12.5}}
        stated = [demo.attrs[name] for name in ("num_samples", "task", "operator", "run", "quality", "model_file")]
        assert stated == [3, "reach", "ana", 0, "usable", "<mujoco/>"]
        assert demo["actions"][:].tolist() == [[0], [1], [2]]
        assert demo["timestamps_ns"][:].tolist() == [250_000_000, 333_333_333, 400_000_000]
        assert (demo["obs/top_rgb"].chunks, demo["obs/top_depth"].attrs["unit"]) == ((1, 5, 7, 3), "unknown")
        assert file["mask/usable"][:].tolist() == [b"demo_0"]
        assert_array_equal(demo["initial_state/robot"], ramp(1, 9))


def test_a_capture_keeps_its_names_clock_and_units(exported, tmp_path):
    source = potato.open(write_tree(tmp_path / "in.h5", capture() | {"@format_version": 1}))
    written = exported(source)
    assert_same_episode(written[0], source[0])
    with h5py.File(written.url) as file:
        depth = file["data/demo_0/obs/top_depth"]
        assert (depth.shape, depth.attrs["unit"], file.attrs["format_version"]) == ((5, 8, 8, 1), "mm", 1)
        assert "timestamps_s" not in file["data/demo_0"]


def test_a_libero_suite_keeps_its_keys_and_each_task(exported, tmp_path):
    write_tree(tmp_path / "suite/bowl.h5", libero("lift the bowl"))
    write_tree(tmp_path / "suite/pan.h5", libero("lift the pan"))
    source = potato.open(tmp_path / "suite")
    written = exported(source)
    assert written.episode_ids == [f"demo_{number}" for number in range(4)]
    for copy, episode in zip(written, source, strict=True):
        assert_same_episode(copy, episode)


def test_swapped_jpeg_rows_arrive_in_true_colour(exported, tmp_path):
    write_tree(tmp_path / "in.h5", aloha(2) | {"observations/images/top": padded_rows([image_file(BLUE)] * 2)})
    with h5py.File(exported(tmp_path / "in.h5").url) as file:
        assert set(file["data/demo_0/obs"]) == {"state", "qvel", "top_rgb"}
        np.testing.assert_allclose(file["data/demo_0/obs/top_rgb"][1, 0, 0], RED, atol=3)


def test_several_actions_are_joined_and_arranging_again_changes_nothing(exported):
    signals = [Signal(f"actions/{name}", ramp(3, 2), role="action") for name in ("arm", "hand")]
    signals += [Signal(f"observation/{name}", ramp(3), role="state") for name in ("x", "y")]
    written = exported(potato.from_episodes([Episode("0", fps=5, signals=signals)]))
    names = {"actions", "action_dict/arm", "action_dict/hand", "obs/state", "obs/x", "obs/y"}
    assert (set(written[0].signals), written[0].signals["actions"].shape) == (names, (3, 4))
    arrangement = Hdf5Writer().arrange(written.schema, written.metadata)
    assert (arrangement.names(), arrangement.joins) == ({name: name for name in names}, {})


def test_verdicts_are_recorded(exported):
    def episode(number, last, **metadata):
        return Episode(str(number), fps=5, signals={"action": [[number], [1.5], [last]]}, metadata=metadata)

    episodes = [episode(0, 2, quality="good"), episode(1, np.nan, quality="good"), episode(2, 3), episode(3, 4)]
    written = exported(potato.from_episodes(episodes, splits={"usable": [0, 1, 2]}))
    assert written.splits == {"usable": [0, 2]}
    assert [one.metadata["quality"].partition(":")[0] for one in written] == ["good", "unusable", "usable", "unusable"]
    assert written[1].metadata["source_quality"] == "good"


def test_later_edits_win_over_the_notes(exported):
    path = exported(potato.from_episodes([awkward_episode(0)])).url
    with h5py.File(path, "r+") as file:
        demo = file["data/demo_0"]
        file["data"].attrs["fps"] = 30
        demo.attrs["task"] = "wave"
        demo["actions"].attrs["unit"] = "cm"
        del demo["obs/state"]
        demo["obs/state"] = ramp(3, 2)
    episode = potato.read(path)
    assert (episode.fps, episode.fps_source, episode.instructions) == (30, "stated", ("wave",) * 3)
    assert (episode.signals["actions"].unit, episode.signals["obs/state"].names) == ("cm", None)


@pytest.mark.parametrize(
    ("notes", "message"), [('{"version": 3}', "newer Potato"), ("{", "damaged"), ('{"version": 1}', "damaged")]
)
def test_notes_that_cannot_be_read(exported, notes, message):
    path = exported(potato.from_episodes([awkward_episode(0)])).url
    with h5py.File(path, "r+") as file:
        file["data/demo_0"].attrs["potato"] = notes
    with pytest.raises(potato.PotatoError, match=message):
        potato.read(path)


def test_a_video_codec_is_refused(exported):
    with pytest.raises(potato.OptionError, match="raw or gzip"):
        exported(potato.from_episodes([awkward_episode(0)]), codec="av1")


@pytest.mark.slow
@pytest.mark.parametrize("room", [100, 5_000, 30_000, 300_000, 700_000])
def test_a_full_disk_is_a_plain_error(tmp_path, room):
    write_tree(tmp_path / "in.h5", libero("lift", range(150)))
    script = f"""
import resource, signal, potato_core
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
try:
    potato_core.export("in.h5", "out.h5", format="hdf5", workers=1)
except potato_core.OutputError as error:
    print(error)
"""
    result = subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert "File too large" in result.stdout
    assert not (tmp_path / "out.h5").exists()


@pytest.mark.parametrize(
    "name", ["robomimic_reach.hdf5", "robomimic_stale_counts.hdf5", "maniskill_pickcube.h5", "isaaclab_holes.hdf5"]
)
def test_corpus(corpus, exported, name):
    source = potato.open(corpus / "hdf5" / name)[:2]
    assert_same_episode(exported(source)[1], source[1], {"obs": "obs/observation"})
