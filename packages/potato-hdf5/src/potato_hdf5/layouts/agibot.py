"""AgiBot World: `proprio_stats/<task>/<episode>/proprio_stats.h5`, with its cameras and its task in other folders."""

from collections.abc import Mapping
from typing import Any, ClassVar

from potato_core.plugins import Rate, Role, Source, Stream
from potato_hdf5.container.attributes import dig, first_text
from potato_hdf5.container.nodes import Node
from potato_hdf5.layouts.base import Hdf5Layout
from potato_hdf5.side_files import ImageFiles, ancestors, read_sidecar, video_stream, videos_in

_VIDEO_FOLDERS = ("videos", "tactile")


class AgiBot(Hdf5Layout):
    name = "agibot"
    reference = "state/joint/position"
    # `end` is the flanges' pose. It duplicates the joints, so it is not part of the action or the state.
    roles: ClassVar[Mapping[Role, str]] = {
        "action": r"action/((joint|effector|head|waist)/position|robot/velocity)",
        "state": r"state/(joint|effector|head|waist)/position",
        "observation": r"state/.*",
    }
    # These list the frames at which each controller was sending commands.
    extras = r"action/\w+/index"
    clock = "timestamp", None
    has_fixed_rate = True

    @classmethod
    def matches(cls, root: Node) -> bool:
        return all(root.has_group(f"{side}/{part}") for side in ("action", "state") for part in ("joint", "effector"))

    def assumed_rate(self, episode: Node) -> Rate:
        return Rate(30.0, "published")

    def side_files(self, file: Source) -> list[Source]:
        if (places := _places(file)) is None:
            return []
        return [places[0], *(places[1] / folder for folder in (*_VIDEO_FOLDERS, "depth"))]

    def side_cameras(self, episode: Node) -> list[Stream]:
        if (places := _places(self.source)) is None:
            return []
        cameras = [video_stream(file) for folder in _VIDEO_FOLDERS for file in videos_in(places[1] / folder)]
        depth = places[1] / "depth"
        if names := [file.name for file in depth.list() or () if file.name.startswith("head_depth")]:
            cameras.append(Stream("head_depth", ImageFiles(depth, names), modality="depth", unit="mm"))
        return cameras

    def instruction(self, episode: Node, found: str) -> str:
        return first_text(self.episode_metadata(episode).get("task_name"), found)

    def episode_metadata(self, episode: Node) -> Mapping[str, Any]:
        places = _places(self.source)
        entries = places and read_sidecar(places[0], self.source, is_shared=True)
        listed = entries if isinstance(entries, list) else ()
        return next((dict(one) for one in listed if str(dig(one, "episode_id")) == self.source.parent.name), {})


def _places(file: Source) -> tuple[Source, Source] | None:
    """The task's description and the folder of the episode's cameras. None if the file has been moved elsewhere."""
    folders = ancestors(file, 4)
    if len(folders) < 4 or folders[2].name != "proprio_stats":
        return None
    episode, task, _, root = folders
    return root / f"task_info/task_{task.name}.json", root / f"observations/{task.name}/{episode.name}"
