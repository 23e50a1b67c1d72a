"""The packages as a user gets them: built, and installed by pip in a new environment outside the checkout."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import pytest

pytestmark = pytest.mark.packaging
ROOT = Path(__file__).parents[2]
MIB = 1 << 20


def run(*command, status=0, cwd=None):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=cwd)
    assert done.returncode == status, done.stdout + done.stderr
    return done


class Environment:
    def __init__(self, folder):
        self.folder = folder
        run(sys.executable, "-m", "venv", "--without-pip", folder)

    def pip(self, pip, *arguments, status=0):
        return run(pip, "--python", self.folder / "bin/python", *arguments, status=status, cwd=self.folder)

    def potato(self, *arguments, status=0):
        return run(self.folder / "bin/potato", *arguments, status=status, cwd=self.folder)

    def site_packages(self):
        return next(self.folder.glob("lib/python*/site-packages"))

    def size(self):
        return sum(file.stat().st_size for file in self.site_packages().rglob("*") if file.is_file())

    def does_the_main_job(self):
        run(self.folder / "bin/python", ROOT / "examples/make_sample.py", self.folder / "sample")
        return json.loads(self.potato("info", "sample", "--json").stdout)


@pytest.fixture(scope="module")
def pip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pip")
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin/pip"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree's packages, as a git repository of their own."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "packages", folder / "packages", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        run(*git, *command)
    return folder


@pytest.fixture(scope="module")
def wheels(repository):
    uv = shutil.which("uv", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    run(uv, "build", "--all-packages", "--wheel", "--python", sys.executable, cwd=repository)
    return repository / "dist"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    with h5py.File(folder / "hdf5", "w") as file:
        file["data/demo_0/actions"] = [[0.0], [1.0]]
    (folder / "lerobot/meta").mkdir(parents=True)
    info = {"codebase_version": "v2.1", "fps": 5, "features": {}, "total_episodes": 0}
    (folder / "lerobot/meta/info.json").write_text(json.dumps(info))
    (folder / "lerobot/meta/episodes.jsonl").touch()
    (folder / "lerobot/meta/tasks.jsonl").touch()
    (folder / "rlds").mkdir()
    (folder / "rlds/dataset_info.json").write_text("{}")
    (folder / "rlds/features.json").write_text("{}")
    return folder


def suggested_arguments(message):
    return shlex.split(message.rpartition("pip install")[2])


def test_from_wheels_the_core_with_hdf5_is_small_and_names_what_is_absent(tmp_path, pip, wheels, data):
    environment = Environment(tmp_path / "env")
    # Bytecode is a cache, which an installer may or may not fill.
    install = ("install", "--no-compile", "--find-links", wheels)
    environment.pip(pip, *install, "potato-core", "potato-hdf5")
    assert environment.size() < 120 * MIB
    assert not [
        name for name in ("pyarrow", "av", "torch", "tensorflow") if (environment.site_packages() / name).exists()
    ]
    assert (environment.site_packages() / "potato_hdf5/py.typed").exists()
    assert "manifest" in json.dumps(environment.does_the_main_job())
    assert "demo_0" in environment.potato("ls", data / "hdf5").stdout
    for format in ("lerobot", "rlds"):
        assert f"Install potato-{format}" in environment.potato("info", data / format, status=2).stderr
    assert "potato-core[s3]" in environment.potato("info", "s3://lab/x", status=2).stderr

    environment.pip(pip, *install, "potato-lerobot", "potato-rlds")
    assert environment.size() < 500 * MIB
    assert "lerobot" in environment.potato("info", data / "lerobot").stdout


@pytest.mark.parametrize("origin", ["git", "path"])
def test_the_command_for_a_missing_plugin_works(tmp_path, pip, repository, data, origin):
    environment = Environment(tmp_path / "env")
    core = f"git+file://{repository}#subdirectory=packages/potato-core"
    environment.pip(pip, "install", "--no-compile", core if origin == "git" else repository / "packages/potato-core")
    assert "manifest" in json.dumps(environment.does_the_main_job())
    message = environment.potato("info", data / "hdf5", status=2).stderr
    assert "Install potato-hdf5" in message
    environment.pip(pip, "install", "--no-compile", *suggested_arguments(message))
    assert "demo_0" in environment.potato("ls", data / "hdf5").stdout


def test_installing_the_root_fails_with_a_hint(tmp_path, pip, repository):
    failure = Environment(tmp_path / "env").pip(pip, "install", repository, status=2)
    assert "install_the_folders_under_packages_instead" in failure.stderr
