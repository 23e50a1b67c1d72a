"""Importing on demand: lazy exports, optional libraries, and how to install what is missing."""

import importlib
import json
import shlex
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from potato_core.model.errors import MissingDependencyError

_OWN_PACKAGES = (
    "potato-core",
    "potato-hdf5",
    "potato-lerobot",
    "potato-mcap",
    "potato-rlds",
    "potato-viewer",
    "potato-zarr",
)


def require(module: str, *, package: str, purpose: str) -> ModuleType:
    """Import `module`, or say that `purpose` needs `package` (such as `potato-core[video]`) and how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == module.partition(".")[0]
        state = "is not installed" if absent else f"failed to load ({error})"
        raise MissingDependencyError(
            f"{purpose} needs {module}, which {state}. Install {package}: {install_command(package)}"
        ) from error


def install_command(package: str) -> str:
    """The command that installs a package with its extras. Potato's own come from the same place as the core did."""
    from importlib import metadata

    try:
        core = metadata.distribution("potato-core")
        installer, origin = core.read_text("INSTALLER") or "", json.loads(core.read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        installer, origin = "", {}
    name, bracket, extras = package.partition("[")
    pip = "uv pip install" if installer.strip() == "uv" else "pip install"
    url = origin.get("url", "")
    if name not in _OWN_PACKAGES:
        return f"{pip} {shlex.quote(package)}"

    if vcs := origin.get("vcs_info"):
        # pip refuses `name @ git+file:///...`, and takes the same with a host.
        url = url.replace("file:///", "file://localhost/")
        revision = vcs.get("requested_revision") or vcs["commit_id"]
        requirement = f"{package} @ {vcs['vcs']}+{url}@{revision}#subdirectory=packages/{name}"
        return f"{pip} {shlex.quote(requirement)}"
    if url.startswith("file:"):
        from urllib.parse import urlsplit
        from urllib.request import url2pathname

        folder = Path(url2pathname(urlsplit(url).path)).parent
        if "dir_info" not in origin:
            return f"{pip} --find-links {shlex.quote(str(folder))} {shlex.quote(package)}"
        editable = " -e" if origin["dir_info"].get("editable") else ""
        return f"{pip}{editable} {shlex.quote(f'{folder / name}{bracket}{extras}')}"
    # An install by name leaves no record of where the wheels were, and the packages are not on PyPI.
    return f"{pip} --find-links <the folder of Potato's wheels> {shlex.quote(package)}"


def lazy_exports(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """Build a module-level `__getattr__` that imports on demand. `modules` maps each name to its submodule."""

    def load(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(import_module(f"{package}.{modules[name]}"), name)
        setattr(sys.modules[package], name, value)
        return value

    return load
