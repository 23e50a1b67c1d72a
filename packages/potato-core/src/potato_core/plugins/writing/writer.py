"""The three steps of a writer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from potato_core.model.reader import Reader
from potato_core.model.runner import Runner
from potato_core.model.schema import Schema
from potato_core.plugins.writing.arrangement import Arrangement
from potato_core.plugins.writing.survey import Survey
from potato_core.storage import Destination, Source


class Job(NamedTuple):
    """What a plan writes, and where. Both places are private until export publishes `out`."""

    #: The episodes in output order, with their fields under the names that `arrange` gave.
    reader: Reader
    #: The dataset's folder, or its one file. No name inside it may start with a dot.
    out: Destination
    #: A folder for what parts leave for the commit. Nothing in it may open as a dataset.
    scratch: Destination
    #: How many threads one part may keep busy.
    threads: int


class Plan(ABC):
    """One export, worked out from metadata. It pickles, and is the same whatever the number of workers."""

    #: The positions that each part writes.
    parts: Sequence[range]
    #: What the user should know, a sentence each: a serial step, a sampled statistic, what a trainer will lack.
    notes: Sequence[str] = ()
    #: How each stream is written ("copied", "encoded as AV1, CRF 30"), by its name.
    treatments: Mapping[str, str] = {}
    #: The streams whose pixels change.
    lossy: Sequence[str] = ()
    #: What cannot be kept at all, a sentence each.
    losses: Sequence[str] = ()
    #: The content of the JSON files that a trainer's config must agree with, by path.
    side_files: Mapping[str, Any] = {}

    @abstractmethod
    def write_part(self, job: Job, number: int) -> Any:
        """Write one part, in bounded memory, and return a small summary as plain JSON values.

        Parts run at once, in any process or on any machine, and one may run again after a failure.
        What a part reports through `progress` in the unit `"pictures"` moves export's bar before the part ends.
        """

    @abstractmethod
    def commit(self, job: Job, summaries: Sequence[Any], runner: Runner) -> None:
        """Finish `job.out` from the parts' summaries, writing the marker last.

        It may be killed and run again, so it must not use up or change what the parts wrote.
        """

    def verify(self, written: Source) -> Sequence[str]:
        """Check the result against its consumer's rules and name the checks, or raise `OutputError`."""
        return ()

    def try_consumer(self, written: Source, python: str | None) -> str | None:
        """Load the result with its real consumer in another process and say so, or raise `OutputError`.

        `python` is an interpreter that has the consumer. Without one, return None unless this one has it.
        """
        return None


class Writer(ABC):
    """One value of `--format`. Making one imports nothing heavy."""

    name: ClassVar[str]
    #: The file whose presence makes the output folder a dataset. None if the output is one file.
    marker: ClassVar[str | None]
    #: The options that `plan` understands. Export refuses any other.
    options: ClassVar[Sequence[str]] = ()
    #: Whether every episode needs the same rate and fields, at least one frame, and one row per frame in each field.
    is_uniform: ClassVar[bool] = True
    #: Whether to run `check` first and give its verdicts in `Survey.errors`.
    records_verdicts: ClassVar[bool] = False
    #: By number of channels, the dtypes that it stores as pictures. Export converts any other exactly, or asks.
    picture_dtypes: ClassVar[Mapping[int, Sequence[str]]] = {}
    #: Whether a merge of this format's own datasets keeps the field names that they share.
    keeps_names_in_merge: ClassVar[bool] = False

    def arrange(self, schema: Schema, metadata: Mapping[str, Any]) -> Arrangement:
        """The target's names for these fields, given their dataset's metadata. Its own names must map to themselves."""
        return Arrangement(schema)

    def given_name(self, name: str, usual: str, is_stream: bool) -> str:
        """What to write for a field that the user has called `name`, where `arrange` would call it `usual`.

        Raise `OptionError` for a name that the format cannot give it.
        """
        return usual

    @abstractmethod
    def plan(self, survey: Survey, options: Mapping[str, Any]) -> Plan:
        """Decide everything, writing nothing, and reading no picture unless a refusal depends on a sample.

        Raise `IncompatibleError`, with the option that settles it, for what the target cannot hold.
        """

    def is_native(self, metadata: Mapping[str, Any]) -> bool:
        """Whether this writer keeps the version of a dataset that its plugin read. Merge takes the last that does."""
        return True
