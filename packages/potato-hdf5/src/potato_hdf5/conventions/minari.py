"""Minari: episodes at the root of `main_data.hdf5`, with `metadata.json` beside it."""

from collections.abc import Mapping
from typing import ClassVar

from potato_core.plugins import Role, Source
from potato_hdf5.conventions.gym import GymRecording


class Minari(GymRecording):
    name = "minari"
    sign = "groups /episode_<n> that hold actions"
    marks = (b"episode_",)
    prefix = "episode_"
    roles: ClassVar[Mapping[Role, str]] = {
        "action": r"actions(/.*)?",
        "observation": r"observations(/.*)?",
        "reward": r"rewards",
        "flag": r"terminations|truncations",
    }

    @classmethod
    def side_file(cls, file: Source) -> Source:
        return file.parent / "metadata.json"
