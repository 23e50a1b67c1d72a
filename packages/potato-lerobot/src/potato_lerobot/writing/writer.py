"""The two writers. Nothing heavy is imported until one makes a plan."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from potato_core.plugins import Schema, require
from potato_core.plugins.writing import Arrangement, Plan, Survey, Writer
from potato_lerobot.detection import INFO
from potato_lerobot.writing.names import arrange, given_name
from potato_lerobot.writing.options import LeRobotOptions

_SHARED_OPTIONS = ("codec", "crf", "lossless", "chunk_size", "modality")


class _BaseWriter(Writer):
    marker = INFO
    major: ClassVar[int]
    keeps_names_in_merge = True
    image_dtypes: ClassVar[Mapping[int, Sequence[str]]] = {
        1: ("uint8", "uint16", "int32", "float32"),
        3: ("uint8",),
        4: ("uint8",),
    }

    def arrange(self, schema: Schema, metadata: Mapping[str, Any]) -> Arrangement:
        return arrange(schema)

    def given_name(self, name: str, usual: str, is_stream: bool) -> str:
        return given_name(name, is_stream)

    def plan(self, survey: Survey, options: Mapping[str, Any]) -> Plan:
        require("pyarrow", package="potato-lerobot", purpose="Writing a LeRobot dataset")
        from potato_lerobot.writing.plan import LeRobotPlan

        return LeRobotPlan(survey, LeRobotOptions.checked(options, self.major), self.major)


class LeRobotWriter(_BaseWriter):
    name = "lerobot"
    major = 3
    options = (*_SHARED_OPTIONS, "data_file_mb", "video_file_mb", "concatenate")


class LeRobotV2Writer(_BaseWriter):
    name = "lerobot-v2"
    major = 2
    options = _SHARED_OPTIONS

    def is_native(self, metadata: Mapping[str, Any]) -> bool:
        return str(metadata.get("codebase_version")).lstrip("v").startswith("2")
