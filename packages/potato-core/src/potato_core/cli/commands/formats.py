"""List the installed formats, and say why any failed to load."""

import argparse
import warnings
from typing import Any

from potato_core.cli.options import add_json_option
from potato_core.cli.output import Styled, line, show, show_json, table
from potato_core.model.errors import PotatoWarning
from potato_core.model.runtime.dependencies import install_command
from potato_core.plugins import detection, first_party, registry

EXAMPLES = """
    potato formats
    potato formats --json
"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    # The printed list says which plugins failed to load, so their warnings would only repeat it.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PotatoWarning)
        formats = [_describe(plugin) for plugin in registry.installed()]
    if arguments.json:
        show_json(formats)
        return 0
    rows = [
        (
            Styled(one["name"], "bold"),
            one["package"],
            one["version"],
            "yes" if one["reads"] else "no",
            ", ".join(one["writes"]),
            Styled(one["problem"] or "", "red"),
        )
        for one in formats
    ]
    show(*table(rows, ("format", "package", "version", "reads", "writes", "problem")))
    if absent := [name for name in first_party.PACKAGES if all(one["name"] != name for one in formats)]:
        commands = [(name, install_command(first_party.PACKAGES[name])) for name in absent]
        show("", line(Styled("Not installed", "bold")), *table(commands, indent=2))
    return 0


def _describe(plugin: registry.Plugin) -> dict[str, Any]:
    writers = []
    problem = f"failed to load: {plugin.problem}" if plugin.problem else detection.detector_problem(plugin)
    try:
        writers = [writer.name for writer in plugin.call("write") or ()]
    except Exception as error:
        problem = f"its writers failed to load: {type(error).__name__}: {error}"
    return {
        "name": plugin.name,
        "package": plugin.package,
        "version": plugin.version,
        "reads": plugin.problem is None,
        "writes": writers,
        "problem": problem,
    }
