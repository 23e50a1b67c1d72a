"""Finding the writer for a `--format`."""

from typing import NamedTuple

from potato_core.model.errors import IncompatibleError, MissingDependencyError, OptionError
from potato_core.model.naming import list_names, suggest_names
from potato_core.model.reader import Reader
from potato_core.ops.export.trainers.trainer import Trainer
from potato_core.plugins import first_party, registry
from potato_core.plugins.opened import stored_readers
from potato_core.plugins.writing import Writer


class Target(NamedTuple):
    writer: Writer
    #: The format that reads what the writer writes.
    format: str
    trainer: Trainer | None = None


def installed_targets() -> list[Target]:
    return [Target(writer, plugin.name) for plugin in registry.working() for writer in plugin.call("write") or ()]


def target_named(name: str) -> Target:
    targets = installed_targets()
    for target in targets:
        if target.writer.name == name:
            return target
    family = str(name).partition("-")[0]
    if family in first_party.PACKAGES and all(target.format != family for target in targets):
        raise MissingDependencyError(f"the {name} writer is not installed. {first_party.how_to_install(family)}")
    names = [one.writer.name for one in targets]
    raise OptionError(f"there is no writer {name!r}. {suggest_names(name, names)}Use one of: {list_names(names)}.")


def shared_target(reader: Reader) -> Target:
    """The writer for the format that all of a reader's sources have."""
    sources = stored_readers(reader)
    formats = sorted({source.format for source in sources})
    if len(formats) == 1:
        for target in reversed(installed_targets()):
            if target.format == formats[0] and all(target.writer.is_native(one.metadata()) for one in sources):
                return target
    raise IncompatibleError(
        f"the sources share no format that can be written (they are: {list_names(formats)}). Choose one with --format."
    )
