"""Datasets with many features."""

import numpy as np

import potato_core as potato
from potato_rlds.shards import record
from tests.support import rlds_files as files


def test_a_wide_record_is_parsed_once_for_all_of_its_columns(tmp_path, monkeypatch):
    names = [f"sensor_{number}" for number in range(120)]
    lists = {f"steps/{name}": files.integers([number, -number]) for number, name in enumerate(names)}
    files.write_dataset(tmp_path, dict.fromkeys(names, files.tensor("int64")), {"train": [[lists, lists]]})
    parsed, find_entries = [], record.find_entries
    monkeypatch.setattr(record, "find_entries", lambda *given: parsed.append(given) or find_entries(*given))
    reader = potato.open(tmp_path).reader
    for number, name in enumerate(names):
        np.testing.assert_array_equal(reader.column(name, [0, 1]), [[number, -number]] * 2)
    assert len(parsed) == 2
