import shutil
import tempfile
from pathlib import Path

import pytest

from tests.accidents.samples import BUILDERS


class Bench:
    """Gives fresh copies of the samples, always at one path, since results name their source."""

    def __init__(self, root):
        self.root = root
        self.folder = root / "work"

    def master(self, sample, take=0):
        master = self.root / f"{sample}-{take}"
        if not master.exists():
            self._clear()
            self.folder.mkdir()
            BUILDERS[sample](self.folder, take)
            self.folder.rename(master)
        return master

    def fresh(self, sample):
        master = self.master(sample)
        self._clear()
        return shutil.copytree(master, self.folder, copy_function=shutil.copy)

    def _clear(self):
        for path in self.folder.rglob("*"):
            if path.is_dir():
                path.chmod(0o755)
        shutil.rmtree(self.folder, ignore_errors=True)


@pytest.fixture(scope="session")
def bench():
    # Not in pytest's own folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="potato-accidents-") as name:
        Path(name).chmod(0o755)
        yield Bench(Path(name).resolve())
