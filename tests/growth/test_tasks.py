"""The steps after the writing, which run as tasks once there is enough for several."""

import pytest

import potato_core as potato
from benchmarks.growth.building import Size, content, lerobot
from potato_core.ops.export import publishing, verifying
from potato_core.plugins.opened import OpenedReader

SIZE = Size(episodes=5, frames=3)
SETTINGS = {"workers": 2, "consumer_check": False, "on_plan": lambda plan: None}


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(verifying, "_EPISODES_IN_A_TASK", 2)
    monkeypatch.setattr(publishing, "_FEWEST_IN_A_TASK", 2)
    lerobot.write_v3(tmp_path / "source", SIZE)
    return tmp_path / "source"


@pytest.mark.slow
def test_every_file_reaches_a_bucket(source, s3):
    potato.export(source, url := s3.url(), "lerobot-v2", storage_options=s3.options, **SETTINGS)
    assert (potato.open(url, storage_options=s3.options).column("action") == content.actions(SIZE)).all()


def test_a_wrong_length_in_the_last_task_stops_the_export(source, tmp_path, monkeypatch):
    summaries = OpenedReader.summaries

    def last_is_short(self, positions, scan):
        for position, summary in zip(positions, summaries(self, positions, scan), strict=True):
            yield summary._replace(num_frames=2) if self.format == "rlds" and position == 4 else summary

    monkeypatch.setattr(OpenedReader, "summaries", last_is_short)
    with pytest.raises(potato.OutputError, match="episode 4: 2 frames, where 3 were planned"):
        potato.export(source, tmp_path / "out", "rlds", **SETTINGS)
    assert not (tmp_path / "out").exists()
