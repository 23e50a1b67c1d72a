"""The hooks. Potato imports this module whatever it opens, so it stays light."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from potato_core.plugins import Claim, Evidence, Files, Miss, OptionError, Reader, Source, check_options, hookimpl
from potato_zarr.buffer_files import find_buffer


@hookimpl
def detect(source: Source) -> Claim | Miss:
    if find_buffer(source) is None:
        return Miss("no Zarr array meta/episode_ends, in a folder or a zip")
    return Claim("zarr", Evidence.LAYOUT, "it has the Zarr array meta/episode_ends")


@hookimpl
def read(source: Source, options: Mapping[str, Any]) -> Reader:
    from potato_zarr.reader import ReplayBuffer  # zarr loads here

    check_options(options, "zarr", ["missing_chunks"])
    missing_chunks = options.get("missing_chunks", "error")
    if missing_chunks not in ("error", "fill"):
        raise OptionError(f"missing_chunks is {missing_chunks!r}. Use error or fill.")
    if (buffer := find_buffer(source)) is None:
        raise source.damaged("has no meta/episode_ends", "Check the path.") if source.exists() else source.not_found()
    return ReplayBuffer(buffer, may_fill=missing_chunks == "fill")


@hookimpl
def files(source: Source, reader: Any) -> Files:
    if source.is_file():
        return Files(read=[source])
    # A folder does not stand for its hidden files, and Zarr v2 keeps its metadata in those.
    arrays = [PurePosixPath(path) for path in reader.array_paths()] if reader is not None else []
    hidden = {group / ".zgroup" for array in arrays for group in array.parents}
    hidden |= {array / ".zarray" for array in arrays}
    hidden |= {path.with_name(".zattrs") for path in hidden}
    return Files(read=[source / str(path) for path in ("data", "meta", "zarr.json", *sorted(hidden))])
