"""What the user asked of one export or merge."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from potato_core.model.reader import Reader
from potato_core.ops.export.writers import Target
from potato_core.storage import Destination


@dataclass(frozen=True)
class Request:
    command: Literal["export", "merge"]
    #: All sources, one after another, with the user's changes applied.
    reader: Reader
    out: Destination
    target: Target
    writer_options: Mapping[str, Any]
    only_usable: bool = False
    common: bool = False
    fold_tasks: bool = False
    robot_type: str | None = None
    overwrite: bool = False
    dry_run: bool = False
    consumer_check: bool = True
    verify_with: str | None = None

    @property
    def needs_uniformity(self) -> bool:
        return self.command == "merge" or self.target.writer.is_uniform

    @property
    def shaping_options(self) -> dict[str, Any]:
        """The options that decide what is written, beside the views in `reader`."""
        own = {name: getattr(self, name) for name in ("only_usable", "common", "fold_tasks", "robot_type")}
        return {**{name: value for name, value in own.items() if value}, **self.writer_options}
