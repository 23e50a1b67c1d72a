"""The one error of this package, and the subprocess call that raises it."""

import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path


class PeerError(RuntimeError):
    """A peer could not be built, or a script failed in it."""


def checked_output(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> str:
    """Return the command's standard output, or raise with everything that it printed."""
    result = subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False
    )
    if result.returncode != 0:
        shown = shlex.join(map(str, command))
        raise PeerError(f"{shown} exited with status {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout
