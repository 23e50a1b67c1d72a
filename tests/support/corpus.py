"""Comparing a copy of the corpus, on any store, with its independently measured values."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import potato_core as potato
from potato_core.plugins.first_party import PACKAGES


def corpus_cases():
    """A `(relative URL, expected values)` parameter for each dataset in the corpus whose format Potato has."""
    if not os.environ.get("POTATO_CORPUS"):
        return [pytest.param("", {}, marks=pytest.mark.skip(reason="POTATO_CORPUS is not set"))]
    return [
        pytest.param(f"{file.parent.name}/{expected['url']}", expected, id=name)
        for file in sorted(Path(os.environ["POTATO_CORPUS"]).glob("*/expected.json"))
        if file.parent.name in PACKAGES
        for name, expected in json.loads(file.read_text()).items()
    ]


def assert_matches(url, expected, format, **options):
    if "error" in expected:
        with pytest.raises(potato.UnknownFormatError, match=expected["error"]):
            potato.open(url, **options)
        return
    # The RLDS figures were measured on the train split.
    dataset = potato.open(url, split="train" if format == "rlds" else None, **options)
    assert (dataset.format, len(dataset)) == (format, expected["episodes"])
    assert dataset.fps == expected.get("fps", dataset.fps)

    wanted = expected["episode"]
    episode = dataset[wanted["position"]]
    assert episode.num_frames == wanted["num_frames"]
    assert episode.episode_id == wanted.get("id", episode.episode_id)
    if "instruction" in wanted:
        assert episode.instruction == (wanted["instruction"] or "")
    tolerance = 1e-9 if format == "hdf5" else 1e-6
    for name, total in wanted.get("sums", {}).items():
        field = episode.signals.get(name) or episode.streams.exact(name)
        assert np.asarray(field).sum(dtype=np.float64) == pytest.approx(total, rel=tolerance, abs=1e-9), name
    for name in wanted.get("streams", ()):
        stream = episode.streams.exact(name)
        assert len(stream) == episode.num_frames
        assert stream[0].shape[:2] == (stream.height, stream.width)
        assert stream[-1].ndim == 3
