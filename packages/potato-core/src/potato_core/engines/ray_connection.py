"""Connecting to Ray: an existing session, the cluster that `RAY_ADDRESS` names, or a new one on loopback."""

import logging
import os
import site
import socket
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from potato_core.model.errors import WorkerError
from potato_core.model.runtime.dependencies import require

_CONNECT_SECONDS = 10
_LOCAL_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this stops Ray on Linux from finding the machine's external address and listening on it.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # By default Ray's workers run at low priority, and starve on a busy machine.
    "RAY_worker_niceness": "0",
}
# Ray reads two of those when it is imported, which the user may have done already.
_READ_AT_IMPORT = ("ENABLE_RAY_CLUSTER", "RAY_ENABLE_UV_RUN_RUNTIME_ENV")


def import_ray() -> Any:
    return require("ray", package="potato-core[ray]", purpose="Running on Ray")


@contextmanager
def connected(cores: int | None = None, shows_output: bool = False) -> Iterator[None]:
    """Ray is initialised inside this context. On exit it is shut down only if it was started or joined here."""
    ray = import_ray()
    if ray.is_initialized():
        yield
        return
    address = os.environ.get("RAY_ADDRESS") or "local"
    quiet = {} if shows_output else {"logging_level": logging.ERROR, "log_to_driver": False}
    with ExitStack() as stack:
        try:
            if address == "local":
                _start(ray, stack, num_cpus=cores, **quiet)
            else:
                _require_reachable(address)
                stack.callback(ray.shutdown)
                ray.init(address=address, **quiet)
        except Exception as error:
            if address == "local":
                raise WorkerError(f"Ray did not start on this machine: {error}\nUse the local engine.") from error
            raise WorkerError(
                f"the Ray cluster at {address} cannot be joined: {error}\n"
                "Correct RAY_ADDRESS, or unset it to start Ray on this machine."
            ) from error
        yield


def _require_reachable(address: str) -> None:
    """Fail at once if nothing listens there. Ray would keep trying for minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if host and port.isdecimal():
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()


def _start(ray: Any, stack: ExitStack, **options: Any) -> None:
    # Unless its home folder holds this file, Ray queries three clouds' metadata servers, even with usage reporting off.
    # It does so some time after starting, so the folder must exist until shutdown.
    own_home, home = Path.home(), Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="potato-ray-")))
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    # Workers get the user's home back, for credentials and caches, and must find Ray's token in both.
    _ensure_token(own_home / ".ray" / "auth_token")
    (home / ".ray").symlink_to(own_home / ".ray")

    constants = ray._private.ray_constants
    for name in _READ_AT_IMPORT:
        stack.callback(setattr, constants, name, getattr(constants, name))
        setattr(constants, name, False)
    stack.callback(ray.shutdown, wait_for_processes=True)
    restore = _set_variables({**_LOCAL_SETTINGS, "PYTHONUSERBASE": site.getuserbase(), "HOME": str(home)})
    try:
        ray.init(
            address="local",
            include_dashboard=False,
            # Counting TPUs asks a metadata server too.
            resources={"TPU": 0},
            runtime_env={"env_vars": {"HOME": str(own_home)}},
            **options,
        )
    finally:
        restore()


def _ensure_token(path: Path) -> None:
    """Create Ray's auth token as `ray.init` would. Ray cannot create it through a symlink."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with suppress(FileExistsError), open(path, "x", opener=partial(os.open, mode=0o600)) as file:
        file.write(os.urandom(32).hex())


def _set_variables(variables: Mapping[str, str]) -> Callable[[], None]:
    """Set environment variables, and return a function that restores their old values."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)

    def restore() -> None:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)

    return restore
