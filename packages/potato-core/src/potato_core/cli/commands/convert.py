"""Another name for export."""

from potato_core.cli.commands.export import EXAMPLES, configure, run

__all__ = ["EXAMPLES", "configure", "run"]
