"""The table of episodes, its cache, and how it is shown."""

import base64
import csv
import io
import re

import numpy as np
import pandas
import pytest
from PIL import Image

import potato_core as potato
from potato_core.review import scan
from potato_core.review.table import DEFINITIONS
from tests.manual.lab import ROOT
from tests.support.cli import run_cli
from tests.support.demonstrations import arrays, demo, shake, write_demo


def row_of(**signals):
    table = potato.from_episodes([potato.Episode("0", fps=20, signals=signals)]).table(workers=1)
    return {name: column[0] for name, column in table.items()}


def test_measures_of_a_known_motion():
    x = np.concatenate([np.zeros(100), np.arange(101) * 0.03])
    gripper = potato.Signal("gripper", (np.arange(201) // 50 % 2) * 100.0, role="state")
    row = row_of(state=np.stack([x, x * 4 / 3], 1), gripper=gripper)
    assert (row["length"], row["duration"], row["gripper_events"]) == (201, 10.05, 3)
    assert (row["path_length"], row["peak_speed"]) == pytest.approx((5, 1), rel=1e-4)
    assert row["idle_share"] == pytest.approx(0.5, abs=0.02)
    assert np.isnan(row["lag"])


@pytest.mark.parametrize("frames", [0, 1, 4])
def test_the_lag_of_a_position_and_of_a_delta(frames):
    steps = np.random.default_rng(0).normal(size=(120, 3))
    path = steps.cumsum(0)
    assert row_of(action=path[frames:][:100], state=path[:100])["lag"] == frames / 20
    assert row_of(action=steps[frames:][:100], state=path[:100])["lag"] == frames / 20


def test_an_unnamed_gripper_is_no_part_of_the_path():
    action, state = arrays(0)
    arm = row_of(state=state[:, :6])
    row = row_of(action=action, state=state * [1, 1, 1, 1, 1, 1, 100])
    assert [row[name] for name in ("path_length", "peak_speed")] == [arm["path_length"], arm["peak_speed"]]


def test_shaking_lowers_the_smoothness():
    calm, shaken = potato.from_episodes([demo(0), demo(0, shake).replace(episode_id="1")]).table()["smoothness"]
    assert calm > shaken + 1


def test_attributes_become_columns_that_pandas_takes():
    first = {"ok": True, "seed": 2**62 + 1, "rig": {"side": "left"}, "length": "long", "scene": "x" * 5000}
    table = potato.from_episodes(
        [demo(0, metadata=first), demo(1, metadata={"ok": False})], splits={"train": [1]}
    ).table()
    frame = pandas.DataFrame(table)
    assert list(frame)[-4:] == ["ok", "seed", "rig.side", "metadata.length"]
    assert (frame["ok"].tolist(), frame["split"].tolist()) == ([True, False], ["", "train"])
    assert table["seed"].tolist() == [2**62 + 1, None]


def test_the_table_is_cached_until_a_file_or_a_view_changes(tmp_path, monkeypatch):
    for number in range(20):
        folder = write_demo(tmp_path / "takes", number, station=1)
    first = potato.open(folder).table(workers=2)
    with monkeypatch.context() as patch:
        patch.setattr(scan, "start_engine", None)
        pandas.testing.assert_frame_equal(pandas.DataFrame(potato.open(folder).table()), pandas.DataFrame(first))
    assert set(potato.open(folder).trim(0, 10).table(workers=1)["length"]) == {10}
    assert potato.open(folder, fps=10).table(workers=1)["duration"][0] == 2 * first["duration"][0]
    write_demo(folder, 3, station=2)
    assert potato.open(folder).where("station = 2", workers=1).episode_ids == ["episode_3"]
    again = potato.open(folder).table(workers=1)
    assert (again["station"][3], again["smoothness"].tolist()) == (2, first["smoothness"].tolist())


def test_a_damaged_episode_has_a_row_and_is_not_usable(tmp_path):
    for number in range(3):
        folder = write_demo(tmp_path / "takes", number)
    (folder / "episode_1.hdf5").write_bytes((folder / "episode_1.hdf5").read_bytes()[:900])
    ds = potato.open(folder)
    for table in (ds.table(), ds.table(findings=True)):
        assert (
            [bool(one) for one in table["problem"]] == np.isnan(table["path_length"]).tolist() == [False, True, False]
        )
    assert ds.usable().episode_ids == ds.where("not errors").episode_ids == ["episode_0", "episode_2"]


def test_ls_sorts_and_keeps_text_as_text(tmp_path):
    for number, task in enumerate(['=HYPERLINK("x")', 'a, "b"\nc', " @sum", "-1+1", "plain"]):
        folder = write_demo(tmp_path / "takes", number, task=task, offset=-number, **{"=odd": 1})
    listed = run_cli("ls", folder, "--metrics", "--sort", "offset", "--exclude", "4", "--csv").stdout
    rows = list(csv.DictReader(io.StringIO(listed)))
    assert [row["task"] for row in rows] == ["'-1+1", "' @sum", 'a, "b"\nc', '\'=HYPERLINK("x")']
    assert (rows[0]["offset"], rows[0]["'=odd"], rows[0]["lag"]) == ("-3", "1", "0.1")
    assert run_cli("ls", folder, "--sort", "offset", "--reverse", "--json").json()[0]["episode"] == "episode_0"
    assert "idle_share" in run_cli("ls", folder, "--sort", "idle", status=2).stderr


def test_the_manual_defines_every_column():
    page = (ROOT / "docs/review.md").read_text()
    assert [name for name, text in DEFINITIONS.items() if f"| `{name}` | {text} |" not in page] == []


def test_a_notebook_shows_images_and_plots_and_runs_no_markup():
    images = np.random.default_rng(0).integers(0, 256, (80, 6, 8, 3), "u1")
    streams = {"<i>top": images, "depth": np.full((80, 4, 4, 1), np.nan)}
    episode = demo(0, frames=80, instruction="<script>").replace(streams=streams)
    ds = potato.from_episodes([episode, demo(1, instruction="<script>")])
    pages = [one._repr_html_() for one in (episode, ds, ds.table(), potato.check(ds))]
    assert not any("<script>" in page or "<i>" in page for page in pages)
    assert all("&lt;script&gt;" in page for page in pages[:3])
    assert (pages[0].count("<polyline"), "fields-differ" in pages[3]) == (14, True)
    shown = Image.open(io.BytesIO(base64.b64decode(re.search('base64,([^"]+)', pages[0])[1])))
    np.testing.assert_array_equal(shown, images[0])


@pytest.mark.slow
def test_the_cache_serves_a_bucket_until_a_file_is_replaced(s3, tmp_path, monkeypatch):
    for number in range(3):
        folder = write_demo(tmp_path / "takes", number, station=1)
    url = s3.upload(folder, "reviewed")
    assert potato.open(url, storage_options=s3.options).table()["station"].tolist() == [1, 1, 1]
    with monkeypatch.context() as patch:
        patch.setattr(scan, "start_engine", None)
        assert potato.open(url, storage_options=s3.options).table()["station"].tolist() == [1, 1, 1]
    s3.upload(write_demo(folder, 1, station=2), "reviewed")
    assert potato.open(url, storage_options=s3.options).table()["station"].tolist() == [1, 2, 1]


def test_numbers_that_are_stored_as_text_sort_as_numbers():
    episodes = [demo(number, metadata={"take": take}) for number, take in enumerate(["10", "spare", "9"])]
    assert potato.from_episodes(episodes).table(metrics=False).order("take") == [2, 0, 1]
