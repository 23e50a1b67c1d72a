"""Every operation gives on Ray what it gives on one machine."""

import numpy as np
import pytest

import potato_core as potato
from potato_core.ops.stats import measure
from potato_core.storage import Destination
from tests.support.cli import run_cli
from tests.support.recordings import WRITERS, write_capture

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("cluster", "a_part_for_each_episode")]
ENGINES = ("local", "ray")


def files(url, options):
    folder = Destination(url, options)
    return {path: (folder / path).source().read_bytes() for path in folder.walk()}


@pytest.mark.parametrize("format", WRITERS)
def test_export_writes_the_same_bytes(s3, dataset, format):
    folders = {engine: s3.url() for engine in ENGINES}
    for engine, folder in folders.items():
        report = potato.export(dataset, f"{folder}/out", format, engine=engine, workers=2, storage_options=s3.options)
    local, on_ray = (files(folder, s3.options) for folder in folders.values())
    assert list(local) == list(on_ray)
    assert [path for path in local if local[path] != on_ray[path]] == []
    assert len(potato.open(f"{folders['ray']}/out", storage_options=s3.options)) == 4
    assert any("serial step" in note for note in report.notes) == (format == "hdf5")


def test_merge_joins_videos_and_writes_the_same_statistics(s3, dataset, tmp_path):
    potato.export(dataset[:2], tmp_path / "source", "lerobot")
    source, folders = s3.upload(tmp_path / "source"), {engine: s3.url() for engine in ENGINES}
    for engine, folder in folders.items():
        potato.merge([source, source], f"{folder}/out", engine=engine, workers=2, storage_options=s3.options)
    local, on_ray = (files(folder, s3.options) for folder in folders.values())
    assert local == on_ray
    assert {"out/meta/stats.json"} < set(on_ray)


def test_quantiles_stay_exact_when_no_machine_holds_the_rows(s3, tmp_path, monkeypatch):
    monkeypatch.setattr(measure, "_ALL_ROW_BYTES", 0)
    monkeypatch.setattr(measure, "batches_of", lambda count, **_: [range(n, n + 1) for n in range(count)])
    url = s3.upload(write_capture(tmp_path / "many.h5", (900, 700, 800), cameras=()))
    local, on_ray = (potato.stats(url, engine=engine, storage_options=s3.options) for engine in ENGINES)
    assert local.to_json() == on_ray.to_json()
    rows = np.concatenate(potato.open(tmp_path / "many.h5").column("actions"))
    (found,) = (signal for signal in on_ray.signals if signal.name == "actions")
    np.testing.assert_allclose(found.true["q99"], np.quantile(rows, 0.99, axis=0), rtol=1e-14)


def test_check_and_diff_find_the_same_from_the_command_line(s3, url, tmp_path):
    damaged = write_capture(tmp_path / "damaged.h5", (6, 4, 5, 3), actions=lambda length: np.full((length, 3), np.nan))
    other = s3.upload(damaged)
    login = [f"--storage-option={name}={value}" for name, value in s3.options.items()]
    for command in (("check", other, "--deep"), ("diff", url, other)):
        local, on_ray = (run_cli(*command, *login, "--json", "--engine", engine, status=1).json() for engine in ENGINES)
        assert local == on_ray


def test_the_table_is_the_same(s3, url, tmp_path, monkeypatch):
    tables = []
    for engine in ENGINES:
        monkeypatch.setenv("POTATO_CACHE", str(tmp_path / engine))
        dataset = potato.open(url, storage_options=s3.options)
        tables.append([dict(dataset.table(findings=findings, engine=engine)) for findings in (False, True)])
    np.testing.assert_equal(*tables)
    assert np.isfinite(tables[1][0]["path_length"]).all()
