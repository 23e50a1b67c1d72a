import argparse
import json

import pytest

from potato_core.cli.options import add_source_options
from potato_core.cli.view_options import add_view_options, open_views
from potato_core.model.errors import FieldNotFoundError
from tests.support.manifests import write_manifest


def views(urls, *words):
    parser = argparse.ArgumentParser()
    add_view_options(parser)
    add_source_options(parser)
    return open_views([str(url) for url in urls], parser.parse_args([str(word) for word in words]))


@pytest.fixture
def days(tmp_path):
    for day, field in (("monday", "grip"), ("tuesday", "force")):
        for run, value in enumerate([1.0, 2.0, float("nan")]):
            series = [{"name": "action", "values": [[value, 0.0], [0.0, 1.0]]}, {"name": field, "values": [0, 1]}]
            write_manifest(tmp_path / day / f"run_{run}", series=series, instruction="wave")
    return [tmp_path / "monday", tmp_path / "tuesday"]


def test_each_source_becomes_a_view_and_a_name_applies_where_it_fits(days):
    monday, tuesday = views(days, "--rename", "grip=hand", "--task", "fold", "--episodes", "run_1")
    assert [list(view[0].signals) for view in (monday, tuesday)] == [["action", "hand"], ["action", "force"]]
    assert (len(tuesday), tuesday[0].instruction) == (1, "fold")
    with pytest.raises(FieldNotFoundError, match="no source has wrist"):
        views(days, "--drop", "wrist")


def test_only_usable_heeds_labels_and_errors(days, tmp_path, capsys):
    labels = tmp_path / "labels.jsonl"
    rejected = {"source": str(days[0]), "episode": "run_0", "verdict": "reject"}
    labels.write_text(f'{{"format": "potato-labels", "version": 1}}\n{json.dumps(rejected)}\n')
    kept = views(days, "--labels", labels, "--only-usable")
    assert [view.episode_ids for view in kept] == [["run_1"], ["run_0", "run_1"]]
    assert "leaves out 2 of the 3 episodes" in capsys.readouterr().err
