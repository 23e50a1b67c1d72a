"""A camera that lacks its last frame, behind an absolute URL."""

import json

import fsspec
import pytest

import potato_core as potato
from tests.support.numbered_frames import frame_numbers, write_numbered_video


@pytest.fixture
def dataset(tmp_path):
    write_numbered_video(tmp_path / "top.mp4", 5, fps=10)
    fsspec.filesystem("memory").put(str(tmp_path / "top.mp4"), f"{tmp_path.name}/top.mp4")
    series = [{"name": name, "values": [[float(row)] for row in range(6)]} for name in ("action", "state")]
    streams = [{"name": "top", "url": f"memory://{tmp_path.name}/top.mp4"}]
    (tmp_path / "take").mkdir()
    (tmp_path / "take/episode.json").write_text(json.dumps({"fps": 10, "series": series, "streams": streams}))
    return potato.open(tmp_path / "take")


@pytest.mark.parametrize("format", ["lerobot", "manifest"])
def test_an_export_ends_with_the_camera_and_keeps_the_last_row(dataset, tmp_path, format):
    potato.export(dataset, tmp_path / "out", format=format, workers=1)
    written = potato.open(tmp_path / "out")
    assert (
        frame_numbers(written[0].streams["top"][:]) == written[0].signals["action"][:].ravel().tolist() == [*range(5)]
    )
    assert written[0].extras["final_row/action"].read().tolist() == [[5]]
    assert not potato.diff(dataset, written, workers=1).differences


def test_check_warns(dataset):
    found = {one.code: one.severity for one in potato.check(dataset, workers=1).findings}
    assert found["manifest-short-camera"] == "warning"
    assert "error" not in found.values()


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        (lambda ds: ds, [0, 1, 2, 3, 4]),
        (lambda ds: ds.trim(2).rename({"top": "cam"}), [2, 3, 4]),
        (lambda ds: ds.resample(5, interpolate={"action": "nearest"}), [0, 2, 4]),
    ],
)
def test_a_loader_pairs_rows_and_images_through_views(dataset, view, expected):
    (batch,) = view(dataset).numpy(shuffle=False, num_workers=0)
    assert frame_numbers(batch.get("top", batch.get("cam"))) == batch["state"].ravel().tolist() == expected
