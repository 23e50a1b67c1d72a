"""The hooks of the Zarr format."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from potato_core.plugins import (
    Claim,
    Evidence,
    Files,
    Miss,
    OptionError,
    Reader,
    Source,
    UnknownFormatError,
    check_options,
    hookimpl,
)
from potato_zarr.detection import find_buffer, recording_folder

if TYPE_CHECKING:
    from potato_core.plugins.checking import Rules
    from potato_zarr.reader import ReplayBuffer


@hookimpl
def detect(source: Source) -> Claim | Miss:
    if find_buffer(source) is None:
        return Miss("no Zarr array meta/episode_ends, in a folder or a zip")
    return Claim("zarr", Evidence.LAYOUT, "it has the Zarr array meta/episode_ends", recording_folder(source))


@hookimpl
def read(source: Source, options: Mapping[str, Any]) -> Reader:
    from potato_zarr.reader import ReplayBuffer

    check_options(options, "zarr", ["missing_chunks", "action"])
    missing_chunks = options.get("missing_chunks", "error")
    if missing_chunks not in ("error", "fill"):
        raise OptionError(f"missing_chunks is {missing_chunks!r}. Use error or fill.")
    if options.get("action", False) is not False:
        raise OptionError("the option action can only be false, for a buffer that has none. Choose one with --action.")
    if (buffer := find_buffer(source)) is not None:
        return ReplayBuffer(buffer, may_fill=missing_chunks == "fill", needs_action="action" not in options)
    if not source.exists():
        raise source.not_found()
    raise UnknownFormatError(f"{source.url} is not a replay buffer: it has no meta/episode_ends. Check the path.")


@hookimpl
def files(source: Source, reader: "ReplayBuffer | None", positions: Sequence[int]) -> Files | None:
    if source.is_file():
        return Files([source])
    return None if reader is None else Files(reader.files(positions))


@hookimpl
def check(reader: "ReplayBuffer") -> "Rules":
    from potato_zarr.check import BufferRules

    return BufferRules(reader)
