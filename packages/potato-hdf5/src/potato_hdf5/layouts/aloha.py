"""ALOHA and its relatives ACT, Mobile ALOHA, AgileX and RDT: a file for each episode."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from potato_core.plugins import Rate, Role, Source, plain
from potato_hdf5.container.attributes import dig, first_text
from potato_hdf5.layouts.base import Hdf5Layout, read_sidecar

if TYPE_CHECKING:
    from potato_hdf5.container.nodes import Node

_RDT_SIDECAR = "expanded_instruction_gpt-4-turbo.json"
_KINDS = {"action": "position", "base_action": "velocity"}


class Aloha(Hdf5Layout):
    name = "aloha"
    description = "a group /observations, with a dataset /action or /observations/qpos"
    keywords = (b"observations",)
    actions = "action"
    roles: ClassVar[Mapping[Role, str]] = {
        "action": r"action",
        "state": r"observations/qpos",
        "observation": r"observations/.*",
        "reward": r"rewards?",
        "index": r"timestamps",
    }
    extras = r"compress_len"
    clocks: ClassVar[Mapping[str, float]] = {"timestamps": 1}
    # These recorders hand RGB to OpenCV's encoder, which takes it for BGR.
    channel_order = "bgr"

    @classmethod
    def matches(cls, root: "Node") -> bool:
        observations = root.get("observations")
        return observations is not None and observations.is_group and (root.has("action") or observations.has("qpos"))

    @classmethod
    def sidecar_file(cls, file: Source) -> Source:
        return file.parent / _RDT_SIDECAR

    def signal_metadata(self, episode: "Node", path: str) -> Mapping[str, Any]:
        return {"kind": _KINDS[path]} if path in _KINDS else {}

    def assumed_rate(self, episode: "Node") -> Rate:
        is_rdt = episode.has("instruction") or read_sidecar(self.sidecar_file(self.source), self.source) is not None
        return Rate(25.0 if is_rdt else 50.0, "published")

    def instruction(self, episode: "Node") -> str:
        from potato_hdf5.container.values import read_value

        nodes = (episode.get(name) for name in ("instruction", "language_raw"))
        stored = [plain(read_value(node)) for node in nodes if node is not None and node.is_dataset]
        return first_text(*stored, super().instruction(episode)) or first_text(
            dig(read_sidecar(self.sidecar_file(self.source), self.source), "instruction")
        )
