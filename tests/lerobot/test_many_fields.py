"""The work on a dataset grows in step with its number of signals."""

import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import potato_core as potato
from potato_core.plugins import Episode, Reader, Signal
from potato_core.storage.caches import clear_process_caches

either_writer = pytest.mark.parametrize("format", ["lerobot", "lerobot-v2"])


def wide(count, number=0):
    signals = [Signal(f"s{one}", np.arange(6, dtype=np.float32) + one + number) for one in range(count)]
    return Episode(str(number), fps=10, signals=signals, instruction="wave")


def export(count, out, format="lerobot"):
    potato.export(potato.from_episodes([wide(count, 0), wide(count, 1)]), out, format=format, workers=1)
    return out


@either_writer
def test_statistics_do_not_count_towards_the_limit_on_fields(tmp_path, monkeypatch, format):
    monkeypatch.setenv("POTATO_LIMIT_FIELDS", "100")
    out = export(95, tmp_path / "out", format)
    assert potato.open(out).column("s94")[1].tolist() == [95, 96, 97, 98, 99, 100]
    stored = json.loads((out / "meta/stats.json").read_text())
    (out / "meta/stats.json").write_text("{}")
    assert potato.stats(out, write=True, workers=1)["s94"].true["max"] == [100]
    repaired = json.loads((out / "meta/stats.json").read_text())
    assert (repaired.keys(), repaired["s94"]["q10"]) == (stored.keys(), stored["s94"]["q10"])


def test_too_many_fields_are_refused_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setenv("POTATO_LIMIT_FIELDS", "100")
    with pytest.raises(potato.IncompatibleError, match=r"101 fields.*--drop.*POTATO_LIMIT_FIELDS"):
        export(96, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("prefix", "count"), [("note", 20), ("stats/s0/", 400)])
def test_an_episode_table_past_the_limit_is_refused(tmp_path, monkeypatch, prefix, count):
    (file,) = export(1, tmp_path / "out").glob("meta/episodes/*/*.parquet")
    columns = pq.read_table(file).to_pydict() | {f"{prefix}{one}": [0, 0] for one in range(count)}
    pq.write_table(pa.table(columns), file)
    monkeypatch.setenv("POTATO_LIMIT_FIELDS", "20")
    with pytest.raises(potato.PotatoError, match="POTATO_LIMIT_FIELDS"):
        potato.open(tmp_path / "out")


def test_more_signals_do_not_build_an_episode_more_often(tmp_path):
    built = Counter()

    class Counted(Reader):
        def __init__(self, count):
            self.count = count

        def __len__(self):
            return 2

        def episode(self, position):
            built[self.count] += 1
            return wide(self.count, position)

    for count in (2, 20):
        potato.export(potato.Dataset(Counted(count)), tmp_path / str(count), format="lerobot", workers=1)
    assert built[20] == built[2]


def test_a_wide_file_is_not_opened_again_for_each_column(tmp_path, monkeypatch):
    (file,) = export(80, tmp_path / "out").glob("data/*/*.parquet")
    pq.write_table(pq.read_table(file), file, row_group_size=3)
    clear_process_caches()
    dataset, opened, open_file = potato.open(tmp_path / "out"), [], pq.ParquetReader
    monkeypatch.setattr(pq, "ParquetReader", lambda *args, **options: opened.append(1) or open_file(*args, **options))
    for one in range(80):
        assert dataset.reader.column(f"s{one}", [0, 1])[1][0] == one + 1
    assert len(opened) <= 3
