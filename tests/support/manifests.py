"""Manifests written by hand, and the schemas that they must satisfy."""

import json
from importlib import resources

import jsonschema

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
