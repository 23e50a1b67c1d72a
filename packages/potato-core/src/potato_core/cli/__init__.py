"""The `potato` command. It parses and prints, and leaves the work to the layers below."""

from potato_core.cli.running import main

__all__ = ["main"]
