"""The `hdf5` writer. Making it loads no h5py."""

from collections.abc import Mapping
from typing import Any

from potato_core.plugins import Schema, require
from potato_core.plugins.writing import Arrangement, Plan, Survey, Writer
from potato_hdf5.writing import names


class Hdf5Writer(Writer):
    name = "hdf5"
    marker = None
    options = ("codec", "lossless")
    records_verdicts = True

    def arrange(self, schema: Schema, metadata: Mapping[str, Any]) -> Arrangement:
        return names.arrange(schema, metadata)

    def given_name(self, name: str, usual: str, is_stream: bool) -> str:
        return names.given_name(name, usual)

    def plan(self, survey: Survey, options: Mapping[str, Any]) -> Plan:
        require("h5py", package="potato-hdf5", purpose="writing HDF5")
        from potato_hdf5.writing.plan import Hdf5Plan

        return Hdf5Plan(survey, options)
