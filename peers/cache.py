"""Where slow-to-build development artefacts live, and the lock that lets one process build each."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def directory(variable: str, default_name: str) -> Path:
    """The folder named by an environment variable, else `~/.cache/potato-dev/<default_name>`; made if absent."""
    folder = Path(os.environ.get(variable) or f"~/.cache/potato-dev/{default_name}").expanduser().absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def locked(target: Path) -> Iterator[None]:
    """Wait for the sole right to build `target`. The system releases it if the holder dies."""
    with target.with_name(f"{target.name}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
