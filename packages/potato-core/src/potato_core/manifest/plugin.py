"""The hooks of the manifest format."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from potato_core.manifest.detection import detect_manifests
from potato_core.plugins import Claim, Files, Miss, OptionError, Reader, Source, check_options, hookimpl

if TYPE_CHECKING:
    from potato_core.plugins.checking import Rules
    from potato_core.plugins.writing import Writer


@hookimpl
def detect(source: Source) -> Claim | Miss:
    return detect_manifests(source)


@hookimpl
def read(source: Source, options: Mapping[str, Any]) -> Reader:
    from potato_core.manifest.reader import open_manifests

    check_options(options, "manifest", ["confirm", "action"])
    is_confirmed = options.get("confirm", False)
    if not isinstance(is_confirmed, bool):
        raise OptionError(f"confirm is {is_confirmed!r}. Give true or false.")
    if options.get("action", False) is not False:
        raise OptionError("the option action can only be false, for logs that have none. Choose one with --action.")
    return open_manifests(source, is_confirmed, needs_action="action" not in options)


@hookimpl
def files(reader: Reader | None, positions: Sequence[int]) -> Files | None:
    from potato_core.manifest.reader import ManifestFolderReader, ManifestReader

    if isinstance(reader, ManifestFolderReader):
        return Files(reader.files(positions), skipped=reader.skipped(positions))
    return Files(reader.files(positions)) if isinstance(reader, ManifestReader) else None


@hookimpl
def check(reader: Reader) -> "Rules":
    from potato_core.manifest.check import ManifestRules
    from potato_core.manifest.reader import ManifestFolderReader

    return reader.rules() if isinstance(reader, ManifestFolderReader) else ManifestRules()


@hookimpl
def write() -> "Sequence[Writer]":
    from potato_core.manifest.writing.writer import ManifestWriter

    return [ManifestWriter()]
