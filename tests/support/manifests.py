"""Manifests written by hand, and the schemas that they must satisfy."""

import json
from importlib import resources

import jsonschema
import numpy as np

from potato_core.plugins import ArrayRows, Episode, Signal, Stream
from potato_core.plugins.writing import descriptors_of
from tests.support.numbered_frames import numbered_frames

EXAMPLE = {
    "episode_id": "stack_0031",
    "fps": 25,
    "num_frames": 3,
    "instruction": "stack the cups",
    "series": [{"name": "elbow", "unit": "deg", "values": [41.5, 42.0, 43.1]}],
    "streams": [{"name": "ceiling", "kind": "overhead", "url": "cams/ceiling.webm"}],
}


def write_manifest(folder, **keys):
    """An `episode.json` in `folder` with one series, unless `keys` say otherwise."""
    folder.mkdir(parents=True, exist_ok=True)
    document = {"fps": 10, "series": [{"name": "x", "values": [1, 2]}], **keys}
    (folder / "episode.json").write_text(json.dumps(document))
    return folder


def validator(kind):
    """For `episode` or `dataset`."""
    schema = json.loads(resources.files("potato_core.manifest").joinpath(f"{kind}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def awkward_episode():
    """An episode with one of everything that the model can hold, under names that no file system would like."""
    random = np.random.default_rng(0)
    signals = [
        Signal("action", random.random((3, 2), np.float32), names=["pan", "lift"], unit="rad", role="action"),
        Signal("obs/cube", np.arange(12, dtype=np.int16).reshape(3, 2, 2), metadata={"frame": "base"}),
        Signal("OBS/cube", np.array([True, False, True]), has_series=False),
        Signal("=../a:b*", [np.nan, np.inf]),
        Signal("force", np.arange(5.0), timestamps=np.arange(5) / 200),
        Signal("nothing", np.empty((3, 0))),
        Signal("é" * 300, np.array([1j, 2, 3])),
        Signal("note", ["a\0", "\ud800", ""]),
        Signal("blob", [b"a\0", b"", b"\0\1"]),
    ]
    streams = [
        Stream("top", numbered_frames(3), kind="overhead"),
        Stream("top/depth", random.integers(0, 65535, (3, 5, 7, 1), np.uint16), modality="depth", unit="mm"),
        Stream("range", random.random((2, 4, 4, 1), np.float32), modality="depth", timestamps=[0.0, 0.5]),
        Stream("{frame}", random.integers(-9, 9, (3, 4, 4, 5)), modality="other"),
    ]
    extras = {
        "next_obs/joints": ArrayRows(random.random((300, 2))),
        "mixed": {"$array": [np.float32(0.1), b"\0", None, float("inf"), np.array([["a"]], object), np.ones(300)]},
    }
    return Episode(
        "take/1",
        fps=12.5,
        fps_source="published",
        num_frames=3,
        signals=signals,
        streams=streams,
        extras=extras,
        instruction="tidy",
        instructions=["reach", "reach", "lift"],
        timestamps=[0.01, 0.1, 0.17],
        metadata={"gain": float("-inf"), "literal": {"$number": 1}, "fps": "not the rate"},
    )


def assert_same_episode(found, given):
    for name in ("episode_id", "fps", "num_frames", "instruction", "instructions", "metadata"):
        assert getattr(found, name) == getattr(given, name)
    np.testing.assert_array_equal(found.timestamps, given.timestamps)
    assert list(found.series) == list(given.series)
    for copy, field in zip(found.fields, given.fields, strict=True):
        assert (copy.name, descriptors_of(copy)) == (field.name, descriptors_of(field))
        np.testing.assert_array_equal(copy[:], field[:], strict=True)
        np.testing.assert_array_equal(copy.timestamps, field.timestamps)
    found_extras, given_extras = ({name: one.read() for name, one in each.extras.items()} for each in (found, given))
    np.testing.assert_equal(found_extras, given_extras)
    assert repr(found_extras) == repr(given_extras)
