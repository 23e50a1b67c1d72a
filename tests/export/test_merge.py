import json

import numpy as np
import pytest

import potato_core as potato
from potato_core import Episode, Signal
from tests.support.cli import run_cli
from tests.support.numbered_frames import frame_numbers, numbered_frames
from tests.support.recordings import tree, write_capture


def arm(
    out, format="lerobot", *, fps=10, names="ab", unit="rad", dtype="f4", size=64, camera="top", robot="so101", **more
):
    """Two episodes, whose action's component `a` is always 1 more than its `b`."""
    random, task = np.random.default_rng(0), more.pop("task", "Pick the cube.")
    episodes = []
    for number in range(2):
        base = random.integers(100, size=5)
        action = np.stack([base + (name == "a") for name in names], axis=1).astype(dtype)
        signals = [Signal("action", action, names=list(names), unit=unit, role="action")]
        signals += [Signal(name, np.arange(5.0)) for name in more.get("signals", ())]
        streams = {camera: numbered_frames(5, 5 * number, size, size)} if camera else {}
        episodes.append(Episode(str(number), fps=fps, signals=signals, streams=streams, instruction=task))
    potato.export(
        potato.from_episodes(episodes, metadata={"robot_type": robot}), out, format, **more.get("options", {})
    )
    return out


def test_the_gate_reports_every_difference_and_its_options_settle_them(tmp_path):
    first = arm(tmp_path / "first")
    second = arm(
        tmp_path / "second", fps=20, names="ba", unit="deg", dtype="f8", size=96, robot="koch", signals=["heat"]
    )
    before = tree(tmp_path)
    message = run_cli("merge", first, second, "--out", tmp_path / "out", status=2).stderr
    assert tree(tmp_path) == before
    assert "6 differences" in message
    assert f"10 fps: {first}" in message
    settling = [
        *("--robot-type NAME", "--fps 10", "--unit action=UNIT", "--cast action=float64"),
        *("--resize observation.images.top=64x64", "--drop heat"),
    ]
    assert [option for option in settling if option not in message] == []

    run_cli(
        "merge",
        first,
        second,
        "--out",
        tmp_path / "out",
        *" ".join(settling).split(),
        "--interpolate",
        "action=nearest",
    )
    merged = potato.open(tmp_path / "out")
    actions = np.concatenate(merged.column("action"))
    assert (len(merged), set(actions[:, 0] - actions[:, 1])) == (4, {1})


def test_a_camera_under_another_name_is_settled_by_rename_or_common(tmp_path):
    sources = [arm(tmp_path / "first"), arm(tmp_path / "second", camera="cam_high")]
    with pytest.raises(potato.IncompatibleError, match="--rename observation.images.cam_high=NAME"):
        potato.merge(sources, tmp_path / "out")
    potato.merge(sources, tmp_path / "renamed", rename={"cam_high": "top"})
    assert frame_numbers(potato.open(tmp_path / "renamed")[3].streams["top"][:]) == [5, 6, 7, 8, 9]
    with pytest.warns(potato.PotatoWarning, match="cam_high: left out"):
        potato.merge(sources, tmp_path / "common", common=True)
    assert not potato.open(tmp_path / "common")[0].streams
    with pytest.raises(potato.FieldNotFoundError, match="no source has nose"):
        potato.merge(sources, tmp_path / "out", rename={"nose": "top"})


@pytest.mark.parametrize(
    ("formats", "expected"),
    [(("lerobot-v2",) * 2, "lerobot-v2"), (("lerobot-v2", "lerobot"), "lerobot"), (("rlds",) * 2, "rlds")],
)
def test_the_output_takes_the_sources_format(tmp_path, formats, expected):
    sources = [arm(tmp_path / str(number), format, camera=None) for number, format in enumerate(formats)]
    assert potato.merge(sources, tmp_path / "out").format == expected


def test_mixed_formats_need_a_format_and_no_renames(tmp_path):
    capture = write_capture(tmp_path / "monday.h5")
    potato.export(write_capture(tmp_path / "tuesday.h5", seed=1), tmp_path / "tuesday", "lerobot")
    with pytest.raises(potato.IncompatibleError, match="hdf5, lerobot.*--format"):
        potato.merge([capture, tmp_path / "tuesday"], tmp_path / "out")
    potato.merge([capture, tmp_path / "tuesday", capture], tmp_path / "out", "lerobot")
    firsts = [episode.streams["top"][0] for episode in potato.open(tmp_path / "out")]
    assert frame_numbers(firsts) == [0, 6, 10, 1000, 1006, 1010, 0, 6, 10]


def test_near_duplicate_tasks_are_reported_and_folded_on_request(tmp_path):
    sources = [arm(tmp_path / "first", camera=None), arm(tmp_path / "second", camera=None, task="pick  the cube")]
    plan = run_cli("merge", *sources, "--out", tmp_path / "out", "--dry-run").stdout
    assert "--fold-tasks" in plan
    assert potato.merge(sources, tmp_path / "out", fold_tasks=True).tasks == {"Pick the cube.": 4}
    assert {episode.instruction for episode in potato.open(tmp_path / "out")} == {"Pick the cube."}


def test_video_is_copied_whatever_the_encoder_settings_and_merges_again(tmp_path):
    sources = [arm(tmp_path / str(crf), options={"codec": "h264", "crf": crf}) for crf in (18, 30)]
    assert not potato.merge(sources, tmp_path / "once").lossy
    assert not potato.merge([tmp_path / "once", sources[0]], tmp_path / "twice").lossy
    originals = [episode for source in (*sources, sources[0]) for episode in potato.open(source)]
    for merged, original in zip(potato.open(tmp_path / "twice"), originals, strict=True):
        np.testing.assert_array_equal(merged.streams["top"], original.streams["top"])


@pytest.mark.parametrize("format", ["lerobot", "lerobot-v2"])
def test_two_percent_of_frames_fall_outside_when_the_sources_differ(tmp_path, format):
    random = np.random.default_rng(1)
    for name, shift in (("first", 0), ("second", [3, 3, 3, 0, 0, 0])):
        rows = random.normal(size=(10, 200, 6)) + shift
        episodes = [Episode(str(number), fps=30, signals={"action": values}) for number, values in enumerate(rows)]
        potato.export(potato.from_episodes(episodes), tmp_path / name, format)
    potato.merge([tmp_path / "first", tmp_path / "second"], tmp_path / "out")

    stored = json.loads((tmp_path / "out/meta/stats.json").read_text())
    actions = np.concatenate(potato.open(tmp_path / "out").column("action"))
    outside = (actions < stored["action"]["q01"]) | (actions > stored["action"]["q99"])
    np.testing.assert_allclose(outside.mean(axis=0), 0.02, atol=0.001)
    np.testing.assert_allclose(stored["action"]["q90"], np.quantile(actions, 0.9, axis=0), rtol=1e-12)
    assert (stored["index"]["max"], stored["episode_index"]["max"]) == ([3999], [19])
