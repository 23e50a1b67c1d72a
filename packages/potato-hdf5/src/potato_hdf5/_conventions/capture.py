"""The capture layout: robomimic's, with a rate, units and a clock. Potato writes it too."""

from typing import TYPE_CHECKING

from potato_hdf5._conventions.robomimic import Robomimic

if TYPE_CHECKING:
    from potato_hdf5._container.nodes import Node


class Capture(Robomimic):
    name = "capture"
    sign = "/data with the attributes fps and layout, or with one of them and groups demo_<n>"
    marks = (b"demo_", b"layout")

    @classmethod
    def matches(cls, root: "Node") -> bool:
        data = root.get("data")
        stated = {"fps", "layout"}.intersection(data.attribute_names if data is not None and data.is_group else ())
        return len(stated) == 2 or (len(stated) == 1 and super().matches(root))

    def unit(self, path: str, is_depth: bool) -> str | None:
        return "mm" if is_depth else {"obs/joint_position": "rad", "timestamps_ns": "ns"}.get(path)
