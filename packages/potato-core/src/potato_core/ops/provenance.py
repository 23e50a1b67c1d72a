"""The record that stands beside every output, and says how it was made.

Version 1 is one JSON object:

- `provenance_version`, `potato_version`, `command` (`export` or `merge`), `format`, `options`
- `sources`: `url`, `format`, `options` and `fingerprint` of each, the `changes` that its episodes went through, and its
  own `provenance` (less `episodes`) or null
- `changes`: the views applied, in order, each as `{name: details}`
- `fields`: for each layout of fields met, `renamed` (`{old: new}`), `joined` (`{new: [old, ...]}`), `regenerated` and
  `dropped`. Old names are those after `changes`
- `streams`: by output name, its `treatment` and whether that is `lossy`
- `assumptions`, `losses`, `notes`: sentences
- `left_out`: `url`, `episode_id` and `reason` of each episode that `only_usable` left out
- `episodes`: for each output episode, in order, `[index into sources or null, its id there, index into fields]`
"""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from potato_core.model.errors import IncompatibleError
from potato_core.storage import Destination, Source

PROVENANCE_VERSION = 1
FILE_NAME = "provenance.json"

_Place = TypeVar("_Place", Source, Destination)


def provenance_file(dataset: _Place, is_file: bool) -> _Place:
    return dataset.parent / f"{dataset.name}.{FILE_NAME}" if is_file else dataset / FILE_NAME


def read_provenance(dataset: Source) -> dict[str, Any] | None:
    """The record of the dataset at this root, or None if Potato did not write one."""
    file = provenance_file(dataset, dataset.is_file())
    record = file.read_json() if file.is_file() else None
    if not isinstance(record, dict) or "provenance_version" not in record:
        return None
    if record["provenance_version"] != PROVENANCE_VERSION:
        raise IncompatibleError(
            f"{file.url} has version {record['provenance_version']!r}, and this Potato reads {PROVENANCE_VERSION}. "
            "Upgrade Potato."
        )
    return record


def encode_provenance(record: Mapping[str, Any]) -> bytes:
    """Indented for reading, but with one line for each episode."""
    head = json.dumps({key: value for key, value in record.items() if key != "episodes"}, indent=2)
    episodes = ",\n".join(f"    {json.dumps(episode)}" for episode in record["episodes"])
    return f'{head.removesuffix("}").rstrip()},\n  "episodes": [\n{episodes}\n  ]\n}}\n'.encode()
