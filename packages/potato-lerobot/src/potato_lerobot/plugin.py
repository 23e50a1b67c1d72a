"""The hooks. Detection imports nothing heavy; pyarrow loads when a dataset is opened."""

from collections.abc import Mapping
from typing import Any

from potato_core.plugins import Claim, Miss, Reader, Source, check_options, hookimpl, require
from potato_lerobot import detection


@hookimpl
def detect(source: Source) -> Claim | Miss:
    return detection.detect(source)


@hookimpl
def read(source: Source, options: Mapping[str, Any]) -> Reader:
    check_options(options, "lerobot")
    require("pyarrow", package="potato-lerobot", purpose="Reading a LeRobot dataset")
    from potato_lerobot.reader import LeRobotReader

    return LeRobotReader(source)
