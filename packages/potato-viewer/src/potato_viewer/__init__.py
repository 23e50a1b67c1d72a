"""See any episode that Potato reads on a timeline, and label its phases."""

from potato_viewer.server import Viewer

__all__ = ["Viewer"]
