"""The ways in which robot data is laid out in HDF5, one to a module. None of them imports h5py."""

from typing import TYPE_CHECKING

from potato_core.plugins import UnknownFormatError, list_names
from potato_hdf5.conventions.aloha import Aloha
from potato_hdf5.conventions.base import Convention
from potato_hdf5.conventions.capture import Capture
from potato_hdf5.conventions.droid import Droid
from potato_hdf5.conventions.libero import Libero
from potato_hdf5.conventions.maniskill import ManiSkill
from potato_hdf5.conventions.minari import Minari
from potato_hdf5.conventions.robomimic import Robomimic
from potato_hdf5.conventions.robotwin import RoboTwin

if TYPE_CHECKING:
    from potato_hdf5.container.nodes import Node

__all__ = ["CONVENTIONS", "Convention", "identify", "what_was_looked_for"]

#: A dialect comes before the convention that it refines.
CONVENTIONS: tuple[type[Convention], ...] = (Libero, Capture, Robomimic, Aloha, ManiSkill, RoboTwin, Droid, Minari)


def identify(root: "Node") -> Convention:
    for convention in CONVENTIONS:
        if convention.matches(root):
            return convention(root)
    raise UnknownFormatError(
        f"{root.source.url} is an HDF5 file, but not a robot dataset: its root holds {list_names(root.names())}. "
        f"{what_was_looked_for()}\nCheck the path, or build episodes from its arrays with `from_episodes`."
    )


def what_was_looked_for() -> str:
    return "\n".join(["It has none of these:", *(f"    {one.name:<10} {one.sign}" for one in CONVENTIONS)])
