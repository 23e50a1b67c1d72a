"""The project's checks. `nox` runs the everyday tests; `nox --list` shows the rest."""

from itertools import chain
from pathlib import Path

import nox
from packaging.requirements import Requirement
from packaging.version import Version

nox.needs_version = ">=2025.10.14"
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_existing_virtualenvs = True
nox.options.error_on_missing_interpreters = True
nox.options.download_python = "never"

PYPROJECT = nox.project.load_toml("pyproject.toml")
PACKAGES = (
    "potato-core[video,s3,gcs,http,hf]",
    "potato-hdf5[hdf5plugin]",
    "potato-lerobot",
    "potato-mcap",
    "potato-rlds",
    "potato-viewer",
    "potato-zarr[pictures]",
)
PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
# The tests start many short processes, and without this each could compile every module again.
WITH_BYTECODE = {"PYTHONDONTWRITEBYTECODE": None}


def install(session: nox.Session, *groups: str, constraints: str | Path = "constraints.txt") -> None:
    editable = [argument for package in PACKAGES for argument in ("-e", f"packages/{package}")]
    session.install("-c", str(constraints), *editable, *nox.project.dependency_groups(PYPROJECT, *groups))


def declared_floors() -> dict[str, str]:
    """The lowest version of each dependency that all the packages and their extras allow."""
    floors = []
    for path in Path("packages").glob("*/pyproject.toml"):
        project = nox.project.load_toml(path)["project"]
        for text in chain(project["dependencies"], *project.get("optional-dependencies", {}).values()):
            requirement = Requirement(text)
            floors += [(requirement.name, one.version) for one in requirement.specifier if one.operator == ">="]
    return dict(sorted(floors, key=lambda floor: Version(floor[1])))


def pytest(session: nox.Session, *arguments: str) -> None:
    session.run("pytest", *arguments, *session.posargs, env=WITH_BYTECODE)


@nox.session
def tests(session: nox.Session) -> None:
    """The everyday tests, which need nothing but pip."""
    install(session, "test")
    pytest(session, "-n", "auto")


@nox.session(default=False)
def lint(session: nox.Session) -> None:
    """Style, types and layers."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports", "--no-cache")


@nox.session(default=False)
def slow(session: nox.Session) -> None:
    """The tests that are too long for every day: every route over the corpus, killed runs, large datasets."""
    install(session, "test")
    pytest(session, "-n", "auto", "-m", "slow")


@nox.session(default=False)
def interop(session: nox.Session) -> None:
    """Against the real lerobot, TFDS and robomimic, each in an environment of its own. Needs ffmpeg."""
    install(session, "test")
    pytest(session, "-n", "auto", "--dist", "loadfile", "-m", "interop")


@nox.session(default=False)
def stores(session: nox.Session) -> None:
    """SeaweedFS, Azure, SFTP and the soak test. Needs `weed` and `azurite-blob` on PATH."""
    install(session, "test", "stores")
    pytest(session, "-n", "auto", "--dist", "loadfile", "-m", "stores")


@nox.session(default=False)
def ray(session: nox.Session) -> None:
    """The Ray engine and `Dataset.ray`, on a two-node cluster on loopback."""
    install(session, "test")
    session.install("-c", "constraints.txt", "-e", "packages/potato-core[ray]", "ray[train]")
    # A signal would not interrupt a wait inside Ray.
    pytest(session, "-m", "ray", "tests/ray", "--timeout", "300", "--timeout-method", "thread")


@nox.session(default=False)
def browser(session: nox.Session) -> None:
    """The viewer in a real browser. Needs `chromium` on PATH."""
    install(session, "test")
    pytest(session, "-m", "browser")


@nox.session(default=False)
def docs(session: nox.Session) -> None:
    """Builds the manual into site/, and fails on any warning."""
    session.install("-c", "constraints.txt", *nox.project.dependency_groups(PYPROJECT, "docs"))
    session.run("mkdocs", "build", "--strict")


@nox.session(default=False, name="packaging")
def installing(session: nox.Session) -> None:
    """Builds the wheels, and installs them and the git URLs outside the checkout."""
    install(session, "test")
    pytest(session, "-m", "packaging")


@nox.session(default=False)
def fuzz(session: nox.Session) -> None:
    """A long, unseeded run of the parsers' fuzz tests."""
    install(session, "test")
    pytest(session, "-n", "auto", "-k", "fuzz", "--hypothesis-profile", "fuzz", "--timeout", "0")


@nox.session(default=False, python=PYTHONS)
def pythons(session: nox.Session) -> None:
    """The everyday tests on each supported Python."""
    install(session, "test")
    pytest(session, "-n", "auto")


@nox.session(default=False, python=PYTHONS[0])
def lowest(session: nox.Session) -> None:
    """The everyday tests with the lowest versions that the packages declare. The tools take whatever fits those."""
    floors = Path(session.create_tmp(), "floors.txt")
    floors.write_text("".join(f"{name}=={version}\n" for name, version in declared_floors().items()))
    install(session, "test", constraints=floors)
    pytest(session, "-n", "auto")
