"""The `rlds` writer. Making it loads no encoder."""

from collections.abc import Mapping
from typing import Any

from potato_core.plugins import Schema
from potato_core.plugins.writing import Arrangement, Plan, Survey, Writer
from potato_rlds.metadata.info import INFO_FILE
from potato_rlds.writing import names


class RldsWriter(Writer):
    name = "rlds"
    marker = INFO_FILE
    options = ("codec", "lossless")

    def arrange(self, schema: Schema, metadata: Mapping[str, Any]) -> Arrangement:
        return names.arrange(schema)

    def given_name(self, name: str, usual: str, is_stream: bool) -> str:
        return names.given_name(name, usual)

    def plan(self, survey: Survey, options: Mapping[str, Any]) -> Plan:
        from potato_rlds.writing.plan import RldsPlan

        return RldsPlan(survey, options)
