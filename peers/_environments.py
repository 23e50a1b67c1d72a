"""Build each peer's virtual environment from its pins, once."""

import hashlib
import re
import shutil
import sys
from pathlib import Path

from peers import cache
from peers._errors import PeerError, checked_output
from peers._tools import PYTHON_VERSION, find_python, find_uv

_REQUIREMENTS = Path(__file__).parent / "requirements"

NAMES = tuple(sorted(file.stem for file in _REQUIREMENTS.glob("*.txt")))


def python(name: str) -> Path:
    """The interpreter of a peer's environment. The first call builds it, which can take minutes."""
    if name not in NAMES:
        raise PeerError(f"There is no peer named {name!r}. The peers are {', '.join(NAMES)}.")
    requirements = _REQUIREMENTS / f"{name}.txt"
    environment = cache.directory("POTATO_PEERS", "peers") / f"{name}-{_fingerprint(requirements)}"
    # An environment records its own path, so it is marked when complete instead of being moved into place.
    marker = environment / ".complete"
    with cache.locked(environment):
        if not marker.exists():
            print(f"Building the {name} peer in {environment}", file=sys.stderr)
            _build(environment, requirements)
            marker.touch()
    return environment / "bin" / "python"


def _python_version(requirements: Path) -> str:
    """A peer that needs another Python says so in its first line: `# python 3.10`."""
    stated = re.match(r"# python (\S+)\n", requirements.read_text())
    return stated[1] if stated else PYTHON_VERSION


def _fingerprint(requirements: Path) -> str:
    pins = [pin for line in requirements.read_text().splitlines() if (pin := line.partition("#")[0].strip())]
    return hashlib.sha256("\n".join([_python_version(requirements), *pins]).encode()).hexdigest()[:12]


def _build(environment: Path, requirements: Path) -> None:
    # --no-config keeps the workspace's own uv settings out of the peers.
    uv: list[str | Path] = [find_uv(), "--no-config", "--quiet"]
    shutil.rmtree(environment, ignore_errors=True)
    checked_output([*uv, "venv", "--no-project", "--python", find_python(_python_version(requirements)), environment])
    # The pins are complete, and leave out on purpose what a peer declares but its dataset code never imports.
    install = ["pip", "install", "--no-deps", "--compile-bytecode"]
    checked_output([*uv, *install, "--python", environment, "--requirements", requirements])
