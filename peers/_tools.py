"""Find the programs that build an environment."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from peers._errors import PeerError

PYTHON_VERSION = "3.12"


def find_uv() -> Path:
    found = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
    if found is None:
        raise PeerError(f"uv is neither beside {sys.executable} nor on PATH. Install it: pip install uv")
    return Path(found)


def find_python(version: str = PYTHON_VERSION) -> Path:
    for candidate in _python_candidates(version):
        # A pyenv shim is on PATH for every installed version, but runs only for the selected ones.
        probe = subprocess.run(
            [candidate, "-c", "import sys; print(sys.executable)"], capture_output=True, text=True, check=False
        )
        if probe.returncode == 0:
            return Path(probe.stdout.strip())
    raise PeerError(f"The peers need Python {version}, which is neither on PATH nor in pyenv. Install it.")


def _python_candidates(version: str) -> Iterator[Path]:
    program = f"python{version}"
    if on_path := shutil.which(program):
        yield Path(on_path)
    pyenv_root = Path(os.environ.get("PYENV_ROOT") or "~/.pyenv").expanduser()
    yield from sorted(pyenv_root.glob(f"versions/{version}*/bin/{program}"))
