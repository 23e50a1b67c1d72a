"""The check that Ray's nodes run, in a process whose Potato is not the driver's."""

import subprocess
import sys

import pytest

from potato_core import __version__
from potato_core.engines.broadcast import pack
from potato_core.engines.preflight import _node_check

NODE = """
import pickle, sys
check = pickle.loads(sys.stdin.buffer.read())
sys.path[:] = [sys.argv[1], *(folder for folder in sys.path if "site-packages" not in folder)]
print(*check(sys.argv[2], b"", b""))
"""


@pytest.mark.parametrize(
    ("installed", "expected"),
    [
        ("0.0.1", f"has Potato 0.0.1, and the driver has {__version__}"),
        (__version__, "cannot import Potato (No module named 'potato_core.engines')"),
        (None, "cannot import Potato (No package metadata was found for potato-core)"),
    ],
)
def test_a_node_whose_potato_has_other_modules(tmp_path, installed, expected):
    (tmp_path / "potato_core").mkdir()
    (tmp_path / "potato_core/__init__.py").touch()
    if installed:
        info = tmp_path / f"potato_core-{installed}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: potato-core\nVersion: {installed}\n")
    command = [sys.executable, "-c", NODE, str(tmp_path), __version__]
    answer = subprocess.run(command, input=pack(_node_check()), capture_output=True, check=True)
    assert answer.stdout.decode().startswith(expected)
