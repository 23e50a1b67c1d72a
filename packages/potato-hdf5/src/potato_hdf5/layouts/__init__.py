"""The layouts of robot data in HDF5, one to a module. None of them imports h5py.

To add one, subclass `Hdf5Layout` in a new module and list it in `LAYOUTS`. Users see its name as the `convention`.
"""

from typing import TYPE_CHECKING

from potato_core.plugins import UnknownFormatError, list_names
from potato_hdf5.layouts.aloha import Aloha
from potato_hdf5.layouts.base import Hdf5Layout
from potato_hdf5.layouts.capture import Capture
from potato_hdf5.layouts.droid import Droid
from potato_hdf5.layouts.libero import Libero
from potato_hdf5.layouts.maniskill import ManiSkill
from potato_hdf5.layouts.minari import Minari
from potato_hdf5.layouts.robomimic import Robomimic
from potato_hdf5.layouts.robotwin import RoboTwin

if TYPE_CHECKING:
    from potato_hdf5.container.nodes import Node

__all__ = ["LAYOUTS", "Hdf5Layout", "identify", "what_was_looked_for"]

#: The first that matches is used, so a special case comes before the layout that it extends.
LAYOUTS: tuple[type[Hdf5Layout], ...] = (Libero, Capture, Robomimic, Aloha, ManiSkill, RoboTwin, Droid, Minari)


def identify(root: "Node") -> Hdf5Layout:
    for layout in LAYOUTS:
        if layout.matches(root):
            return layout(root)
    raise UnknownFormatError(
        f"{root.source.url} is an HDF5 file, but not a robot dataset: its root holds {list_names(root.names())}. "
        f"{what_was_looked_for()}\nCheck the path, or build episodes from its arrays with `from_episodes`."
    )


def what_was_looked_for() -> str:
    return "\n".join(["It has none of these:", *(f"    {one.name:<10} {one.description}" for one in LAYOUTS)])
