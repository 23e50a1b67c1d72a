"""Joining the parts' files into one, with the dataset's attributes and masks."""

from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np

from potato_core.plugins import Indices, collector_paused, progress
from potato_core.plugins.writing import Job
from potato_hdf5.container.errors import reading
from potato_hdf5.container.handles import bound_metadata_cache
from potato_hdf5.reader.masks import addresses_digest, names_digest
from potato_hdf5.writing.names import legal_path
from potato_hdf5.writing.new_file import new_file
from potato_hdf5.writing.notes import write_attributes, write_notes
from potato_hdf5.writing.output import Hdf5Output, part_file, part_group

# A remote reader needs few requests for metadata that is stored in large blocks.
_METADATA_BLOCK_BYTES = 1 << 20
_METADATA_BYTES_PER_DEMO = 8 << 10


def commit(output: Hdf5Output, job: Job) -> None:
    count = sum(map(len, output.parts))
    block_bytes = min(_METADATA_BLOCK_BYTES, _METADATA_BYTES_PER_DEMO * count)
    with new_file(job.out, block_bytes) as file, progress("Joining", count) as advance:
        data = file.create_group("data")
        write_notes(data, **write_attributes(data, output.attributes))
        # Isaac Lab looks for `format_version` on the root, and reorders every quaternion if it is missing.
        if "format_version" in data.attrs:
            file.attrs["format_version"] = data.attrs["format_version"]
        _write_masks(masks := file.create_group("mask"), output.masks)
        for number, positions in enumerate(output.parts):
            part = (job.scratch / part_file(number)).source()
            with reading(part, "its header"):
                written = h5py.File(part.open(1 << 20), "r")
            with written:
                bound_metadata_cache(written)
                for position in positions:
                    with collector_paused:
                        written.copy(part_group(position), data, f"demo_{position}")
                    advance(1)
        write_notes(masks, places=addresses_digest(data.id, (f"demo_{number}" for number in range(count))))


def _write_masks(group: Any, masks: Mapping[str, Indices]) -> None:
    for name, positions in masks.items():
        key = legal_path(name.replace("/", "_"))
        while key in group or (key != name and key in masks):
            key += "_"
        demos = [f"demo_{position}" for position in positions.tolist()]
        mask = group.create_dataset(key, data=np.array(demos, dtype="S"))
        write_notes(mask, name=name, key=key, demos=names_digest(demos))
