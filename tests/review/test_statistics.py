"""Stored statistics that would wreck normalisation, and two datasets side by side."""

import json

import numpy as np
import pytest

import potato_core as potato
from tests.support.cli import run_cli
from tests.support.demonstrations import demo

CAMERA = "observation.images.top"


def codes(root, **options):
    found = potato.check(root, workers=1, **options).findings
    return {one.code for one in found if "statistics" in one.code}


def exported(root, format="lerobot"):
    def rarely_moves(action, state):
        action[:, 0] = 0
        action[7, 0] = 0.3

    images = np.random.default_rng(0).integers(0, 256, (150, 2, 2, 3), "u1").repeat(32, 1).repeat(32, 2)
    episode = demo(0, rarely_moves, 150).replace(streams={"top": images})
    potato.export(potato.from_episodes([episode]), root, format, workers=1, codec="h264")
    return root


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    root = exported(tmp_path_factory.mktemp("sound") / "set")
    assert codes(root, deep=True) == set()
    return root, (root / "meta/stats.json").read_text()


@pytest.mark.parametrize(
    ("field", "figure", "value", "code"),
    [
        ("action", "q99", 0, "statistics-empty-range"),
        ("action", "max", 0, "statistics-empty-range"),
        (CAMERA, "std", [[0.005]], "statistics-camera"),
        (CAMERA, "mean", [[127]], "statistics-camera"),
        (CAMERA, "max", [[0]], "statistics-camera"),
    ],
)
def test_write_mends_what_check_finds(sound, field, figure, value, code):
    root, text = sound
    figures = json.loads(text)
    figures[field][figure][0] = value
    (root / "meta/stats.json").write_text(json.dumps(figures))
    assert code in codes(root, deep=True)
    potato.stats(root, write=True, workers=1)
    assert codes(root, deep=True) == set()


def test_write_mends_the_figures_of_each_episode_in_v2(tmp_path):
    file = exported(tmp_path / "set", "lerobot-v2") / "meta/episodes_stats.jsonl"
    true, wrong = json.loads(file.read_text()), json.loads(file.read_text())
    potato.stats(tmp_path / "set", write=True, workers=1)
    assert not file.with_suffix(".jsonl.bak").exists()
    wrong["stats"]["action"]["std"] = [0] * 7
    file.write_text(json.dumps(wrong))
    assert codes(tmp_path / "set") == {"lerobot-episode-statistics"}
    potato.stats(tmp_path / "set", write=True, workers=1)
    assert json.loads(file.with_suffix(".jsonl.bak").read_text()) == wrong
    mended = json.loads(file.read_text())
    assert (mended["episode_index"], mended["stats"].keys()) == (0, true["stats"].keys())
    for name in ("action", CAMERA):
        for figure in ("mean", "std", "count"):
            np.testing.assert_allclose(mended["stats"][name][figure], true["stats"][name][figure], atol=0.02)


def test_two_datasets_side_by_side(tmp_path):
    def recalibrated(action, state):
        state[:, 1] += 0.5
        action[:, 3] = (action[:, 3] - action[:, 3].mean()) * 3 + action[:, 3].mean()

    for name, change, format in (("a", None, "manifest"), ("b", recalibrated, "lerobot")):
        potato.export(
            potato.from_episodes(demo(number, change) for number in range(3)), tmp_path / name, format, workers=1
        )
    found = run_cli("stats", tmp_path / "a", tmp_path / "b", "--json").json()["components"]
    assert [(one["signal"], one["component"]) for one in found if one["has_shifted"]] == [
        ("action", "3"),
        ("state", "1"),
    ]
    assert "Shifted: 2 of 14 components: action.3, state.1." in run_cli("stats", tmp_path / "a", tmp_path / "b").stdout
