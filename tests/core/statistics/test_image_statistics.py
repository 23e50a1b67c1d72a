import json

import numpy as np
import pytest

from potato_core import Stream
from potato_core.statistics.images import PictureStatistics, sample_frames
from potato_core.statistics.quantiles import LEVELS


@pytest.mark.parametrize(("length", "count"), [(0, 0), (1, 1), (99, 99), (400, 100), (10_000, 1000), (10**6, 10_000)])
def test_sample_size(length, count):
    sample = sample_frames(length).tolist()
    assert len(set(sample)) == count
    assert sample[-1:] == list(range(length)[-1:])


def test_colour_is_exact_and_scaled_after_a_merge_and_json():
    frames = np.random.default_rng(0).integers(0, [256, 100, 3], (6, 8, 9, 3)).astype(np.uint8)
    merged = PictureStatistics.merged([PictureStatistics.of(frames[:2]), PictureStatistics.of(frames[2:])])
    figures = PictureStatistics.from_json(json.loads(json.dumps(merged.to_json(), allow_nan=False))).figures()
    pixels = frames.reshape(-1, 3) / 255
    assert figures["count"].tolist() == [6]
    for name in ("min", "max", "mean", "std"):
        np.testing.assert_allclose(figures[name], getattr(pixels, name)(0).reshape(3, 1, 1))
    np.testing.assert_array_equal(merged.statistics().quantiles, np.quantile(pixels, LEVELS, axis=0))


def test_depth_keeps_its_unit_and_counts_holes():
    frames = np.random.default_rng(0).uniform(0.2, 4, (4, 20, 20, 1)).astype(np.float32)
    frames[0, 0, :2, 0] = np.nan, np.inf
    statistics = PictureStatistics.of(frames[:1]).merge(PictureStatistics.of(frames[1:])).statistics()
    finite = frames[np.isfinite(frames)]
    assert (statistics.moments.nan, statistics.moments.infinite, statistics.moments.max) == (1, 1, finite.max())
    np.testing.assert_allclose(statistics.quantiles[:, 0], np.quantile(finite, LEVELS), rtol=5e-4)


def test_a_stream_is_sampled_in_time_and_space():
    summary = PictureStatistics.of_stream(Stream("top", np.full((120, 2, 600, 3), 51, np.uint8)))
    assert (summary.frames, summary.moments.rows, summary.moments.mean.tolist()) == (100, 100 * 150, [0.2] * 3)
    assert np.isnan(PictureStatistics.of_stream(Stream("top", np.zeros((0, 2, 2, 3), np.uint8))).figures()["q50"]).all()
