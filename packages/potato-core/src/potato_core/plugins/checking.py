"""The types that a format's `check` and `statistics` hooks return."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

from potato_core.model.episode import Episode
from potato_core.model.indexing import Array
from potato_core.model.runtime.runner import Runner

__all__ = ["Finding", "Rules", "Runner", "Severity", "StoredStatistics"]

#: An error means that the data is unreadable or wrong to train on. A warning is worth inspecting.
Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Finding:
    """One thing that `check` found. `code` is stable, and `message` says what was seen and what to do."""

    code: str
    severity: Severity
    message: str
    episode: str | None = None
    field: str | None = None
    file: str | None = None
    #: The frame to look at, if the fault is at a particular one.
    frame: int | None = None


class Rules:
    """A format's own checks, beside those that `check` runs on every `Episode`. It must pickle.

    A `PotatoError` from either method becomes a finding, and never stops the rest.
    """

    #: Every code that these rules can give, with a line on what it means.
    codes: ClassVar[Mapping[str, str]] = {}

    def dataset(self) -> Iterable[Finding]:
        """Findings about the dataset as a whole, such as wrong totals or declarations."""
        return ()

    def episode(self, position: int, episode: Episode) -> Iterable[Finding]:
        """Findings about one episode of the plugin's own reader, without decoding images. It runs in a worker."""
        return ()


class StoredStatistics(ABC):
    """The normalisation statistics that are stored with a dataset."""

    @property
    @abstractmethod
    def url(self) -> str:
        """The file that holds the statistics, or that would hold them if there were any."""

    @abstractmethod
    def read(self) -> Mapping[str, Mapping[str, Array]]:
        """For each signal that has any: `min`, `max`, `mean`, `std`, `count`, `q01`, ... as far as they are stored.

        Each figure but `count` broadcasts against one row.
        """

    def cameras(self) -> Mapping[str, Mapping[str, Array]]:
        """The same for each colour camera, by channel and from 0 to 1. `check --deep` compares them with its frames."""
        return {}

    @abstractmethod
    def repair(self, runner: Runner) -> str | None:
        """Atomically replace the stored statistics with recomputed ones. Returns the URL of the old file's backup."""
