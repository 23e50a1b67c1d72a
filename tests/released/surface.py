"""The public surface as lines of text. `python -m tests.released.surface` prints it."""

import dataclasses
import importlib
import inspect
import tempfile
from functools import cached_property
from pathlib import Path

import fsspec

import potato_core as potato
from potato_core.cli.parsing import command_names, command_parser
from potato_core.loading.options import LoaderOptions
from potato_core.ops.check.codes import CODES
from potato_core.ops.export.changes import Changes
from potato_core.ops.export.writers import installed_targets
from potato_core.plugins import hookspecs, registry
from tests.released.sample import FOLDER
from tests.support.cli import run_cli

MODULES = (
    *("potato_core", "potato_core.labels", "potato_core.loading", "potato_core.media", "potato_core.plugins"),
    *("potato_core.plugins.checking", "potato_core.plugins.writing", "potato_core.statistics", "potato_viewer"),
    *("potato_core.ops.check", "potato_core.ops.diff", "potato_core.ops.export", "potato_core.ops.stats"),
    "potato_core.testing",
)
# Under these, the keys are a dataset's own words.
FREE_KEYS = {"metadata", "splits", "tasks", "renamed", "joined", "streams", "components"}


class _Shown(str):
    __repr__ = str.__str__


def signature(function):
    def bare(parameter):
        default = parameter.default
        is_plain = default is parameter.empty or isinstance(default, None | bool | int | float | str | tuple)
        return parameter.replace(annotation=parameter.empty, default=default if is_plain else _Shown("..."))

    return str(inspect.Signature([bare(one) for one in inspect.signature(function).parameters.values()]))


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("potato_")


def class_lines(name, kind):
    yield f"{name}: {', '.join(base.__name__ for base in kind.__bases__)}"
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind))
    for owner in filter(is_ours, kind.__mro__):
        for member, value in vars(owner).items():
            value = getattr(value, "__func__", value)
            if member.startswith(("_", "test_")) and member != "__init__":
                continue
            if not inspect.isfunction(value) or isinstance(value, cached_property):
                yield f"{name}.{member}"
            elif member != "__init__" or inspect.getattr_static(kind, member) is value:
                yield f"{name}.{member}{signature(value)}"


def python_lines():
    seen = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            thing, full = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isfunction(thing):
                yield f"{full}{signature(thing)}"
            elif inspect.isclass(thing) and is_ours(thing) and seen.setdefault(thing, full) == full:
                yield from class_lines(full, thing)
            else:
                yield full
    yield from (f"loader option {field.name}" for field in dataclasses.fields(LoaderOptions))
    yield from (f"export option {field.name}" for field in dataclasses.fields(Changes))
    for target in installed_targets():
        yield from (f"writer {target.writer.name} option {option}" for option in target.writer.options)
    for name, hook in vars(hookspecs).items():
        if hasattr(hook, "potato_spec"):
            yield f"hook {name}{signature(hook)}"


def key_lines(prefix, value):
    if isinstance(value, list):
        for item in value:
            yield from key_lines(f"{prefix}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{prefix}.{key}"
            if key not in FREE_KEYS or isinstance(item, list):
                yield from key_lines(f"{prefix}.{key}", item)


def command_lines():
    for command in command_names():
        for action in command_parser(command)._actions:
            yield from (f"potato {command} {flag}" for flag in action.option_strings or [action.metavar])
    sample = FOLDER / "lerobot"
    with tempfile.TemporaryDirectory() as folder:
        runs = {
            "formats": [],
            "info": [sample],
            "info --episode": ["0", sample],
            "ls": [sample],
            "stats": [sample],
            "check": [sample],
            "diff": [sample, Path(folder, "other")],
            "export": [sample, "--out", Path(folder, "out"), "--format", "hdf5", "--dry-run"],
        }
        potato.export(sample, Path(folder, "other"), "manifest", task="another")
        for command, arguments in runs.items():
            result = run_cli(*command.split(), *arguments, "--json", status=None)
            yield from key_lines(f"potato {command} --json ", result.json())


def format_lines():
    yield from (f"check code {code}" for code in CODES)
    for format in ("lerobot", "hdf5", "rlds"):
        opened = potato.open(FOLDER / format).reader
        rules = registry.named(format).call("check", source=opened.source, reader=opened.parent)
        yield from (f"check code {code}" for code in rules.codes)
    tree = fsspec.filesystem("potato", fo=str(FOLDER / "manifest"))
    yield from (f"potato://{path}" for path in ["dataset.json", *tree.find("episodes/000001")] if tree.exists(path))


def surface():
    return sorted({*python_lines(), *command_lines(), *format_lines()})


if __name__ == "__main__":
    print(*surface(), sep="\n")
