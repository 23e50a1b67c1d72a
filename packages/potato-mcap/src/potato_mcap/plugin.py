"""The hooks of the mcap format. The decoders load only once a recording is read."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from potato_core.plugins import Claim, Files, Miss, Reader, Source, hookimpl
from potato_mcap.detection import detect_as

if TYPE_CHECKING:
    from potato_core.plugins.checking import Rules
    from potato_mcap.reader import BagReader


@hookimpl
def detect(source: Source) -> Claim | Miss:
    return detect_as("mcap", source)


@hookimpl
def read(source: Source, options: Mapping[str, Any]) -> Reader:
    from potato_mcap.reader import open_reader

    return open_reader(source, options, "mcap")


@hookimpl
def check(source: Source, reader: "BagReader") -> "Rules":
    from potato_mcap.check import BagRules

    return BagRules(reader)


@hookimpl
def files(reader: "BagReader | None", positions: Sequence[int]) -> Files | None:
    return None if reader is None else reader.files(positions)
