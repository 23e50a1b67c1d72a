"""The corpus datasets that have at least four distinct demonstrations by a person, read into memory."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import potato_core as potato


class Demos(NamedTuple):
    name: str
    episodes: list[potato.Episode]
    #: The components of each signal that are the gripper's, where the task uses one.
    gripper: dict[str, list[int]]


_MOTION = {
    "zarr/pusht.zarr": {},
    "hdf5/robomimic_mixed_keys.hdf5": {},
    "hdf5/isaaclab_annotated.hdf5": {"actions": [6], "obs/gripper_pos": [0, 1], "obs/joint_pos": [7, 8]},
    "hdf5/robomimic_stale_counts.hdf5": {},
    "lerobot/gr00t_v20_pick_place": {},
    "lerobot/cr5_v21_banana": {"action": [6]},
    "rlds/octo_bridge/bridge_dataset/1.0.0": {},
}
_CAMERAS = {
    "lerobot/gr00t_v20_pick_place": ["ego_view"],
    "lerobot/cr5_v21_banana": ["top"],
    "rlds/octo_bridge/bridge_dataset/1.0.0": ["image_0", "image_1", "image_2"],
}
_FRAMES_KEPT = 12


def motion_demos(corpus: Path) -> list[Demos]:
    return [
        Demos(path.split("/")[1], _distinct(potato.open(corpus / path)), gripper) for path, gripper in _MOTION.items()
    ]


def camera_demos(corpus: Path) -> list[Demos]:
    """Only Bridge has several real cameras, and two of those were moved between episodes."""
    found = []
    for path, cameras in _CAMERAS.items():
        dataset = potato.open(corpus / path, split="train" if "rlds" in path else None)
        found.append(Demos(path.split("/")[1], [_images(episode, cameras) for episode in dataset], {}))
    return found


def _distinct(dataset: potato.Dataset) -> list[potato.Episode]:
    """Actions and states alone. Some of these files repeat their episodes."""
    found = {}
    for episode in dataset:
        kept = [one for one in episode.signals.values() if one.role in ("action", "state")]
        signals = [one.replace(values=one[:].reshape(len(one), -1)) for one in kept]
        own = potato.Episode(episode.episode_id, fps=episode.fps, signals=signals, instruction=episode.instruction)
        found.setdefault(b"".join(one[:].tobytes() for one in signals), own)
    return list(found.values())


def _images(episode: potato.Episode, cameras: list[str]) -> potato.Episode:
    frames = np.linspace(0, episode.num_frames - 1, min(episode.num_frames, _FRAMES_KEPT)).astype(int)
    streams = {camera: episode.streams[camera][frames] for camera in cameras}
    return potato.Episode(episode.episode_id, fps=1, streams=streams, instruction=episode.instruction)
