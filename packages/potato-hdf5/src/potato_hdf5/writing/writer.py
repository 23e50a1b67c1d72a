"""The `hdf5` writer. Making it loads no h5py."""

from collections.abc import Mapping
from typing import Any

from potato_core.plugins import IncompatibleError, OptionError, Schema, require
from potato_core.plugins.writing import Arrangement, Plan, Survey, Writer
from potato_hdf5.writing.names import arrange_fields


class CaptureWriter(Writer):
    name = "hdf5"
    marker = None
    options = ("codec", "lossless")
    records_verdicts = True

    def arrange(self, schema: Schema, metadata: Mapping[str, Any]) -> Arrangement:
        return arrange_fields(
            schema, keeps_nested_keys=metadata.get("convention") in ("robomimic", "libero", "capture")
        )

    def plan(self, survey: Survey, options: Mapping[str, Any]) -> Plan:
        codec = options.get("codec") or "raw"
        if codec not in ("raw", "gzip"):
            raise OptionError(f"HDF5 stores pictures as arrays, so --codec cannot be {codec!r}. Use raw or gzip.")
        for stream in survey.schema.streams:
            if stream.frame_shape is None:
                raise IncompatibleError(
                    f"the pictures of {stream.name} differ in size, and an HDF5 array has one shape. "
                    "Give them one size with --resize, or leave the camera out with --drop."
                )
        require("h5py", package="potato-hdf5", purpose="writing HDF5")
        from potato_hdf5.writing.plan import CapturePlan

        return CapturePlan(survey, compresses=codec == "gzip")
