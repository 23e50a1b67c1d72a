"""The hooks of the RLDS format."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from potato_core.plugins import Claim, Files, Miss, Reader, Source, check_options, hookimpl
from potato_rlds import detection
from potato_rlds.metadata.info import MODULE_NAME

if TYPE_CHECKING:
    from potato_core.plugins.checking import Rules
    from potato_core.plugins.writing import Writer


@hookimpl
def detect(source: Source) -> Claim | Miss:
    return detection.detect(source)


@hookimpl
def read(source: Source, options: Mapping[str, Any]) -> Reader:
    from potato_rlds.reader import RldsReader

    check_options(options, "rlds", ("data_dir", "public_root", "notes"))
    reader = RldsReader(source, options.get("verify"))
    if reader.info.module_name != MODULE_NAME:
        return reader
    from potato_rlds.restoring import restored

    return restored(reader, options.get("notes", True))


@hookimpl
def locate(url: str, options: Mapping[str, Any], storage_options: Mapping[str, Any]) -> Source:
    from potato_rlds import urls

    return urls.locate(url, options, storage_options)


@hookimpl
def files(source: Source, names: Collection[str]) -> Files:
    from potato_rlds.files import list_files

    return list_files(source, names)


@hookimpl
def write() -> "Sequence[Writer]":
    from potato_rlds.writing.writer import RldsWriter

    return [RldsWriter()]


@hookimpl
def check(reader: Reader) -> "Rules":
    from potato_rlds.check import RldsRules
    from potato_rlds.reader import RldsReader
    from potato_rlds.restoring import RldsRestorer

    if isinstance(reader, RldsRestorer):
        return RldsRules(reader.plain, reader.order)
    assert isinstance(reader, RldsReader)
    return RldsRules(reader)
