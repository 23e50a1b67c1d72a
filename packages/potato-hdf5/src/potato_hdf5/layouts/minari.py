"""Minari: episodes at the root of `main_data.hdf5`, with `metadata.json` beside it."""

from collections.abc import Mapping
from typing import ClassVar

from potato_core.plugins import Role, Source
from potato_hdf5.layouts.gym import GymRecording


class Minari(GymRecording):
    name = "minari"
    description = "groups /episode_<n> that hold actions"
    keywords = (b"episode_",)
    prefix = "episode_"
    roles: ClassVar[Mapping[Role, str]] = {
        "action": r"actions(/.*)?",
        "observation": r"observations(/.*)?",
        "reward": r"rewards",
        "flag": r"terminations|truncations",
    }

    @classmethod
    def sidecar_file(cls, file: Source) -> Source:
        return file.parent / "metadata.json"
