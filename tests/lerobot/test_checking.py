"""The format's rules, and its stored statistics."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import potato_core as potato
from potato_lerobot.check.codes import CODES
from tests.lerobot.building import CAMERA, DATA, EPISODES, edit_info, edit_table, write_lines, write_v2
from tests.support.numbered_frames import write_numbered_video

TASKS = "meta/tasks.parquet"


def findings(root):
    return [one for one in potato.check(root, workers=1).findings if one.code.startswith("lerobot-")]


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("healthy")
    potato.export(write_v2(folder / "built", video=True), folder / "v3", "lerobot", workers=1)
    potato.export(folder / "built", folder / "v2", "lerobot-v2", workers=1)
    return folder


def feature(name, **changes):
    return lambda root: edit_info(root, lambda info: info["features"][name].update(changes))


def table(path, columns=(), drop=()):
    return lambda root: edit_table(root / path, columns, drop)


def tasks(numbers, texts):
    def write(root):
        schema = pq.read_schema(root / TASKS)
        pq.write_table(pa.table({"task_index": numbers, "task": texts}, schema), root / TASKS)

    return write


def video(count, fps):
    path = f"videos/chunk-000/{CAMERA}/episode_000001.mp4"
    return lambda root: write_numbered_video(root / path, count, fps=fps)


def modality(content):
    return lambda root: (root / "meta/modality.json").write_text(json.dumps(content))


def repeat_first_statistics(root):
    path = root / "meta/episodes_stats.jsonl"
    path.write_text(path.read_text().splitlines(keepends=True)[0] * 3)


ALIASED = "data/chunk-{episode_chunk:03d}/file-{episode_file:03d}.parquet"
DEFECTS = [
    ("v3", lambda root: edit_info(root, total_frames=50), "totals", "error", "total_frames is 50, and there are 9"),
    ("v2", lambda root: edit_info(root, total_chunks=0), "totals", "warning", "total_chunks is 0"),
    ("v3", lambda root: edit_info(root, splits={"train": "0:50"}), "splits", "warning", "episodes are 0:3"),
    ("v3", lambda root: edit_info(root, splits={"val": "None"}), "splits", "warning", "val is 'None'"),
    ("v3", table(EPISODES, {"episode_index": [0, 2, 1]}), "numbering", "error", "episode 2 is in row 1"),
    ("v3", table(EPISODES, {"dataset_from_index": [0, 4, 7]}), "ranges", "error", "given 4 to 7"),
    ("v3", table(EPISODES, drop=["data/file_index"]), "layout", "warning", "no column data/file_index"),
    ("v3", lambda root: edit_info(root, data_path=ALIASED), "layout", "warning", "episode_chunk"),
    ("v3", lambda root: shutil.copy(root / DATA, root / "data/chunk-000/old.parquet"), "layout", "error", "no episode"),
    ("v3", tasks([1, 0], ["place", "pick"]), "task-table", "error", "not in task_index order"),
    ("v3", tasks([0, 1, 2], ["pick", "place", "pick"]), "task-table", "warning", "'pick' has more than one"),
    ("v3", table(TASKS), "task-table", "warning", "pandas index"),
    ("v3", feature("action", dtype="float64"), "declaration", "warning", "stored as float32"),
    ("v3", feature("action", shape=[3]), "declaration", "error", "stored with [2]"),
    ("v3", feature("index", shape=[]), "declaration", "warning", "the shape []"),
    ("v3", feature("action", names=["a", "b", "c"]), "declaration", "warning", "3 names for 2"),
    ("v3", table(DATA, {"stray": range(9)}), "declaration", "warning", "stray is not declared"),
    ("v3", feature(CAMERA, shape=[3, 480, 640]), "declaration", "error", "images have [48, 64, 3]"),
    ("v3", feature(CAMERA, info={"video.codec": "av1"}), "declaration", "warning", "its video has h264"),
    ("v3", feature(CAMERA, names=None), "declaration", "warning", "no names for its axes"),
    ("v3", lambda root: (root / "meta/stats.json").unlink(), "statistics-missing", "warning", f"action, {CAMERA}"),
    ("v2", repeat_first_statistics, "episode-statistics", "warning", "figures for action do not add up"),
    ("v2", modality({"action": {"arm": {"start": 0, "end": 7}}}), "modality", "warning", "action.arm"),
    ("v3", table(DATA, {"index": [0, 1, 2, 0, 1, 2, 3, 7, 8]}), "counters", "warning", "index is 0 in row 0, where 3"),
    ("v3", table(EPISODES, {"tasks": [["pick"]] * 3}), "tasks", "warning", "rows say 'place'"),
    ("v3", table(DATA, {"timestamp": np.float32([0, 1, 2, 0, 1, 2, 4, 0, 1]) / 10}), "timestamps", "warning", "0.4000"),
    ("v2", video(6, 10), "video", "warning", "6 frames for 4 rows"),
    ("v2", video(4, 30), "video", "warning", "frame 3 is shown at 0.1000"),
]


@pytest.mark.parametrize(("version", "spoil", "code", "severity", "message"), DEFECTS, ids=[one[-1] for one in DEFECTS])
def test_defects(tmp_path, healthy, version, spoil, code, severity, message):
    potatos_own = shutil.ignore_patterns("potato", "provenance.json")
    spoil(root := Path(shutil.copytree(healthy / version, tmp_path / "set", ignore=potatos_own)))
    found = [one for one in findings(root) if one.code == f"lerobot-{code}"]
    assert [(one.severity, message in one.message, one.file.startswith(str(root))) for one in found] == [
        (severity, True, True)
    ]


def test_every_code_has_a_defect_and_a_line_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/formats/lerobot.md").read_text()
    assert (
        {f"lerobot-{defect[2]}" for defect in DEFECTS}
        == {code for code in CODES if f"`{code}`" in manual}
        == set(CODES)
    )


@pytest.mark.parametrize("version", ["v2", "v3"])
def test_potatos_output_is_healthy(healthy, version):
    assert not potato.check(healthy / version, workers=1).findings


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("reference_v30_all_types", ""),
        ("so101_v30_meta_only", ""),
        ("apple_v30_no_video", "totals splits"),
        ("cr5_v21_banana", "timestamps"),
        ("gr00t_v20_pick_place", "totals splits timestamps statistics-missing"),
        ("droid_v30_slice", "splits layout declaration statistics-missing task-table"),
    ],
)
def test_the_corpus(corpus, name, codes):
    assert {one.code.removeprefix("lerobot-") for one in findings(corpus / "lerobot" / name)} == set(codes.split())


def test_statistics_of_single_episodes_are_pooled(tmp_path, healthy):
    shutil.copytree(healthy / "v2", tmp_path / "set")
    (tmp_path / "set/meta/stats.json").unlink()
    action = potato.stats(tmp_path / "set", workers=1).signals[0]
    assert set(action.stored) == {"min", "max", "mean", "std", "count"}
    for figure, stored in action.stored.items():
        np.testing.assert_allclose(stored, action.true[figure])


def test_repair_keeps_the_old_file_and_touches_nothing_else(tmp_path, healthy):
    root = Path(shutil.copytree(healthy / "v3", tmp_path / "set"))
    file = root / "meta/stats.json"
    true = json.loads(file.read_text())
    file.write_text(json.dumps(true | {"action": {"mean": [9, 9]}, "index": {}}))
    before = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    potato.stats(root, write=True, workers=1)
    repaired = json.loads(file.read_text())
    for name, figures in true.items():
        for figure, values in figures.items():
            np.testing.assert_allclose(repaired[name][figure], values, rtol=1e-12)
    after = {path: path.read_bytes() for path in root.rglob("*") if path.is_file() and path != file}
    assert after == {root / "meta/stats.json.bak" if path == file else path: data for path, data in before.items()}
    potato.stats(root, write=True, workers=1)
    assert (root / "meta/stats.json.1.bak").exists()


def test_repair_supplies_a_cameras_missing_statistics(tmp_path):
    write_lines(write_v2(tmp_path, video=True) / "meta/episodes_stats.jsonl", [])
    potato.stats(tmp_path, write=True, workers=1)
    stored = json.loads((tmp_path / "meta/stats.json").read_text())
    assert (np.shape(stored[CAMERA]["mean"]), stored["action"]["q50"]) == ((3, 1, 1), [4, -4])
