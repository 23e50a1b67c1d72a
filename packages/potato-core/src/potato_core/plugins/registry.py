"""Finding and loading the installed formats."""

import functools
import warnings
from collections.abc import Mapping
from importlib import metadata
from typing import Any, NamedTuple

import pluggy

from potato_core.model.errors import MissingDependencyError, OptionError, PotatoWarning
from potato_core.model.naming import offer_names
from potato_core.plugins import first_party, hookspecs

ENTRY_POINT_GROUP = "potato.formats"


class Plugin(NamedTuple):
    """An installed format, named by its entry point. `problem` says why it failed to load, if it did."""

    name: str
    hooks: Mapping[str, pluggy.HookImpl]
    entry_point: metadata.EntryPoint
    problem: str | None = None

    @property
    def package(self) -> str:
        return self.entry_point.dist.name if self.entry_point.dist else self.entry_point.module

    @property
    def version(self) -> str:
        return self.entry_point.dist.version if self.entry_point.dist else ""

    @property
    def is_first_party(self) -> bool:
        return first_party.owns(self.entry_point)

    def call(self, hook: str, **arguments: Any) -> Any:
        """Call this plugin's `hook` alone, with the arguments that it declares. None if it has no such hook."""
        if (implementation := self.hooks.get(hook)) is None:
            return None
        return implementation.function(*(arguments[name] for name in implementation.argnames))


@functools.cache
def installed() -> tuple[Plugin, ...]:
    """Every installed plugin, including those that fail to load. Each of those gives one warning."""
    manager = pluggy.PluginManager("potato")
    manager.add_hookspecs(hookspecs)
    # Potato's own load first, so that another package cannot take their names.
    entry_points = sorted(
        metadata.entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: (not first_party.owns(entry), entry.name)
    )
    plugins = tuple(_load(manager, entry_point) for entry_point in entry_points)
    for plugin in plugins:
        if plugin.problem:
            message = f"the format {plugin.name} of {plugin.package} failed to load and is left out: {plugin.problem}"
            warnings.warn(message, PotatoWarning, stacklevel=2)
    return plugins


def working() -> list[Plugin]:
    return [plugin for plugin in installed() if plugin.problem is None]


def format_of_scheme(url: str) -> str | None:
    """The format named by a URL's scheme, as in `rlds://...`. Potato's own are recognised even if not installed."""
    scheme, is_url, _ = url.partition("://")
    is_format = is_url and (scheme in first_party.PACKAGES or any(plugin.name == scheme for plugin in working()))
    return scheme if is_format else None


def named(name: str) -> Plugin:
    plugin = next((plugin for plugin in installed() if plugin.name == name), None)
    if plugin is None:
        if name in first_party.PACKAGES:
            raise MissingDependencyError(f"the {name} format is not installed. {first_party.how_to_install(name)}")
        names = [one.name for one in working()]
        raise OptionError(f"{name!r} is not an installed format. {offer_names(name, names, 'formats')}")
    if plugin.problem:
        raise MissingDependencyError(f"the {name} format failed to load: {plugin.problem}. Reinstall {plugin.package}.")
    return plugin


def _load(manager: pluggy.PluginManager, entry_point: metadata.EntryPoint) -> Plugin:
    name = entry_point.name
    try:
        if manager.has_plugin(name):
            return Plugin(name, {}, entry_point, "another installed format has the same name")
        module = entry_point.load()
        manager.register(module, name)
    except (Exception, SystemExit) as error:
        return Plugin(name, {}, entry_point, f"{type(error).__name__}: {error}")
    hooks = {
        caller.name: implementation
        for caller in manager.get_hookcallers(module) or ()
        for implementation in caller.get_hookimpls()
        if implementation.plugin is module
    }
    if absent := [hook for hook in ("detect", "read") if hook not in hooks]:
        return Plugin(name, {}, entry_point, f"it has no {' or '.join(absent)} hook marked with @hookimpl")
    if defaulted := [hook for hook, implementation in hooks.items() if implementation.kwargnames]:
        return Plugin(name, {}, entry_point, f"its {defaulted[0]} hook has default arguments, which hooks cannot take")
    return Plugin(name, hooks, entry_point)
