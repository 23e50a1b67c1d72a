"""The public surface as lines of text.

`python -m tests.released.surface` prints the lines that the docs show, and `--add` pins those that are new.
"""

import ast
import dataclasses
import importlib
import inspect
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import get_args

import fsspec
import pytest

import potato_core as potato
from potato_core.cli.parsing import command_names, command_parser
from potato_core.loading.options import LoaderOptions
from potato_core.model.limits import Limit
from potato_core.ops.diff.report import Kind
from potato_core.ops.export.api import _start
from potato_core.ops.export.changes import Changes
from potato_core.ops.export.request import ExportRequest
from potato_core.ops.export.writers import installed_targets
from potato_core.plugins import hookspecs, registry
from potato_core.review.checks.codes import CODES
from tests.released.docs import ROOT, Docs
from tests.released.sample import FOLDER
from tests.support.cli import run_cli

PINNED = Path(__file__).with_name("surface.txt")
MODULES = (
    *("potato_core", "potato_core.loading", "potato_core.media", "potato_core.plugins"),
    *("potato_core.plugins.checking", "potato_core.plugins.writing", "potato_core.statistics", "potato_viewer"),
    *("potato_core.ops.check", "potato_core.ops.diff", "potato_core.ops.export", "potato_core.ops.stats"),
    "potato_core.testing",
)
FORMATS = ("lerobot", "hdf5", "rlds", "manifest")
# Under these, the keys are a dataset's own words.
FREE_KEYS = {"metadata", "splits", "tasks", "renamed", "joined", "streams", "components"}
OPERATORS = {f"__{name}__" for name in ("len", "getitem", "iter", "contains", "array", "enter", "exit", "truediv")}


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


def class_lines(name, kind, exported, docs):
    """Each line about a class, and whether the docs show it."""
    short, module = name.rpartition(".")[2], kind.__module__
    is_named, is_called = docs.shows_name(short, module), docs.shows_call(short, module)
    yield name, is_named
    ancestors = [one for one in kind.__mro__[1:-1] if one in exported or one.__module__ == "builtins"]
    yield from ((f"{name} derives from {one.__name__}", is_named) for one in ancestors if one is not BaseException)
    if inspect.isabstract(kind):
        # On one line, since one more would break the subclasses that people have written.
        yield f"{name} leaves to a subclass: {', '.join(sorted(kind.__abstractmethods__))}", is_named
    if issubclass(kind, tuple):
        yield f"{name}.__new__{signature(kind)}", is_called
    elif inspect.isfunction(kind.__init__) and is_ours(kind.__init__):
        yield f"{name}.__init__{signature(kind.__init__)}", is_called
    for owner in filter(is_ours, kind.__mro__):
        for member in {*attributes(owner), *vars(owner)}:
            if member in OPERATORS or not member.startswith(("_", "test_")):
                value = inspect.getattr_static(kind, member, None)
                value = getattr(value, "__func__", value)
                line = f"{name}.{member}{signature(value) if inspect.isfunction(value) else ''}"
                yield line, is_named and docs.shows_member(short, member, module)


def attributes(kind):
    yield from inspect.get_annotations(kind)
    if "__init__" in vars(kind) and not dataclasses.is_dataclass(kind) and is_ours(kind.__init__):
        yield from re.findall(r"^ +self\.(\w+)(?:: [^=\n]+)? = ", inspect.getsource(kind.__init__), re.M)


def exported():
    modules = map(importlib.import_module, MODULES)
    return {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}


def python_lines(docs):
    things = exported()
    first_names = {thing: name for name, thing in reversed(things.items()) if inspect.isclass(thing)}
    for name, thing in things.items():
        if inspect.isclass(thing) and is_ours(thing) and first_names[thing] == name:
            yield from class_lines(name, thing, first_names, docs)
            continue
        short, module = name.rpartition(".")[2], getattr(thing, "__module__", "")
        yield name + (signature(thing) if inspect.isfunction(thing) else ""), docs.shows_name(short, module)


def option_lines():
    yield from (f"loader option {field.name}" for field in dataclasses.fields(LoaderOptions))
    yield from (f"export option {field.name}" for field in dataclasses.fields(Changes))
    for taker in (ExportRequest, _start):
        parameters = inspect.signature(taker).parameters.values()
        yield from (f"export option {one.name}" for one in parameters if one.default is not one.empty)
    for target in installed_targets():
        yield from (f"writer {target.writer.name} option {option}" for option in target.writer.options)
    for format in FORMATS:
        with pytest.raises(potato.OptionError) as refusal:
            potato.open(FOLDER / format, no_such_option=1)
        options = re.findall(r"\w+", str(refusal.value).partition("Its options are:")[2])
        yield from (f"reader {format} option {option}" for option in options)


def variable_lines():
    yield from (f"variable {limit.variable}" for limit in Limit)
    for path in ROOT.glob("packages/*/src/**/*.py"):
        yield from (f"variable {name}" for name in re.findall(r'"(POTATO_[A-Z_]+[A-Z])"', path.read_text()))


def hook_lines():
    for name, hook in vars(hookspecs).items():
        if hasattr(hook, "potato_spec"):
            yield f"hook {name}"
            # A plugin takes the arguments that it names, so a hook may gain more.
            yield from (f"hook {name} argument {one}" for one in inspect.signature(hook).parameters)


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


def json_lines(folder):
    sample, other, damaged = FOLDER / "lerobot", folder / "other", folder / "damaged"
    potato.export(sample, other, "manifest", task="another")
    # Some lists have entries only where an episode is damaged.
    shutil.copytree(FOLDER / "manifest", damaged)
    (damaged / "dataset.json").write_text('{"episodes": ["000000", "absent"]}')
    writing = ["--out", folder / "out", "--format", "hdf5", "--dry-run", "--only-usable"]
    runs = [
        ("formats", []),
        *((command, [url]) for command in ("info", "ls", "stats", "check") for url in (sample, damaged)),
        ("info --episode", ["0", sample]),
        ("diff", [sample, other]),
        *((command, [damaged, *writing]) for command in ("export", "merge")),
    ]
    for command, arguments in runs:
        result = run_cli(*command.split(), *arguments, "--json", status=None)
        yield from key_lines(f"potato {command} --json ", result.json())
    yield from (f"diff kind {kind}" for kind in get_args(Kind))


def format_lines():
    yield from (f"check code {code}" for code in CODES)
    for format in ("lerobot", "hdf5", "rlds"):
        opened = potato.open(FOLDER / format).reader
        rules = registry.named(format).call("check", source=opened.source, reader=opened.parent)
        yield from (f"check code {code}" for code in rules.codes)
    tree = fsspec.filesystem("potato", fo=str(FOLDER / "manifest"))
    yield from (f"potato://{path}" for path in ["dataset.json", *tree.find("episodes/000001")] if tree.exists(path))


def surface(docs):
    """Every line that holds of today's code, and whether the docs show it."""
    with tempfile.TemporaryDirectory() as name:
        printed = list(json_lines(Path(name)))
    lines = [*option_lines(), *variable_lines(), *hook_lines(), *command_lines(), *format_lines(), *printed]
    return {**{line: docs.shows_line(line) for line in lines}, **dict(python_lines(docs))}


def shown(lines):
    return {line for line, is_shown in lines.items() if is_shown}


def broken(pinned, now):
    """The pinned lines that no longer hold. A signature holds while all that it gains is optional."""
    signatures = {line.partition("(")[0]: line for line in now if line.endswith(")")}
    return sorted(line for line in pinned - now if not _extends(signatures.get(line.partition("(")[0]), line))


def _extends(new, old):
    if new is None or not old.endswith(")"):
        return False
    (placed, named, rests), (placed_before, named_before, rests_before) = _parameters(new), _parameters(old)
    # A required parameter may become optional.
    required = {name for name, default in (*placed_before, *named_before) if default is None}
    placed, named = (
        [(name, None if name in required else default) for name, default in one] for one in (placed, named)
    )
    before, now = {*placed_before, *named_before}, {*placed, *named}
    keeps_places = placed[: len(placed_before)] == placed_before and (not rests_before[0] or placed == placed_before)
    keeps_rests = all(has or not had for has, had in zip(rests, rests_before, strict=True))
    return keeps_places and keeps_rests and before <= now and all(default for _, default in now - before)


def _parameters(line):
    """`(name, default)` of those that go by place and of those that go by name, and whether `*` and `**` take more."""
    found = ast.parse(f"def _({line.partition('(')[2]}: ...").body[0].args
    placed = [*found.posonlyargs, *found.args]
    defaults = [None] * (len(placed) - len(found.defaults)) + found.defaults + found.kw_defaults
    pairs = [
        (one.arg, text and ast.unparse(text)) for one, text in zip(placed + found.kwonlyargs, defaults, strict=True)
    ]
    return pairs[: len(placed)], pairs[len(placed) :], (bool(found.vararg), bool(found.kwarg))


def pinned_lines():
    return set(PINNED.read_text().splitlines())


if __name__ == "__main__":
    documented = shown(surface(Docs()))
    if sys.argv[1:] == ["--add"]:
        PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned_lines() | documented)))
    else:
        print(*sorted(documented), sep="\n")
