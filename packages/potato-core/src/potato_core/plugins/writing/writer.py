"""The interface of a format's writer, which works in three steps: plan, write parts, commit."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from potato_core.model.reader import Reader
from potato_core.model.runtime.runner import Runner
from potato_core.model.schema import Schema
from potato_core.plugins.writing.arrangement import Arrangement
from potato_core.plugins.writing.survey import Survey
from potato_core.storage import Destination, Source


class Job(NamedTuple):
    """What a plan writes, and where. `out` and `scratch` are temporary locations until the export publishes `out`."""

    #: The episodes in output order, with their fields under the names that `arrange` gave.
    reader: Reader
    #: The dataset's folder, or its one file. No name inside it may start with a dot.
    out: Destination
    #: A folder for intermediate files that the commit needs. Nothing in it may be detectable as a dataset.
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

        Parts run concurrently, in any process or on any machine, and may be retried after a failure. Progress reported
        in the unit `"pictures"` advances the export's progress bar before the part ends.
        """

    @abstractmethod
    def commit(self, job: Job, summaries: Sequence[Any], runner: Runner) -> None:
        """Finish `job.out` from the parts' summaries, writing the marker last.

        It may be killed and run again, so it must not delete or change what the parts wrote.
        """

    def verify(self, written: Source) -> Sequence[str]:
        """Check the result against its consumer's rules. Returns the names of the checks, or raises `OutputError`."""
        return ()

    def try_consumer(self, written: Source, python: str | None) -> str | None:
        """Load the result with its real consumer in a subprocess.

        Returns a line for the report, or raises `OutputError`.

        `python` is an interpreter with the consumer installed. If it is None, use the current interpreter, or return
        None if that lacks the consumer.
        """
        return None


class Writer(ABC):
    """The writer for one value of `--format`. Constructing it must not import heavy libraries."""

    name: ClassVar[str]
    #: The file whose presence makes the output folder a dataset. None if the output is one file.
    marker: ClassVar[str | None]
    #: The options that `plan` understands. Export refuses any other.
    options: ClassVar[Sequence[str]] = ()
    #: Whether every episode needs the same rate and fields, at least one frame, and one row per frame in each field.
    is_uniform: ClassVar[bool] = True
    #: Whether to run `check` first and give its verdicts in `Survey.errors`.
    records_verdicts: ClassVar[bool] = False
    #: By number of channels, the image dtypes that it stores. Export converts others losslessly, or refuses them.
    image_dtypes: ClassVar[Mapping[int, Sequence[str]]] = {}
    #: Whether a merge of this format's own datasets keeps the field names that they share.
    keeps_names_in_merge: ClassVar[bool] = False

    def arrange(self, schema: Schema, metadata: Mapping[str, Any]) -> Arrangement:
        """Map these fields to the format's conventional names.

        Names that already follow the convention must not change.
        """
        return Arrangement(schema)

    def given_name(self, name: str, usual: str, is_stream: bool) -> str:
        """The stored name for a field that the user renamed to `name`, and that `arrange` would have called `usual`.

        Raise `OptionError` for a name that the format cannot give it.
        """
        return usual

    @abstractmethod
    def plan(self, survey: Survey, options: Mapping[str, Any]) -> Plan:
        """Plan the export without writing anything. Read images only where a sample is needed to decide on a refusal.

        If the format cannot hold the data, raise an `IncompatibleError` that names the option to use.
        """

    def is_native(self, metadata: Mapping[str, Any]) -> bool:
        """Whether this writer writes the same format version as the given dataset.

        Merge uses the last writer that does.
        """
        return True
