"""The hooks. Potato imports this module whatever it opens, so it stays light."""

from collections.abc import Mapping
from typing import Any

from potato_core.plugins import Claim, Evidence, Miss, OptionError, Reader, Source, check_options, hookimpl
from potato_zarr._files import find_buffer


@hookimpl
def detect(source: Source) -> Claim | Miss:
    if find_buffer(source) is None:
        return Miss("no Zarr array meta/episode_ends, in a folder or a zip")
    return Claim("zarr", Evidence.LAYOUT, "it has the Zarr array meta/episode_ends")


@hookimpl
def read(source: Source, options: Mapping[str, Any]) -> Reader:
    from potato_zarr._reader import ReplayBuffer  # zarr loads here

    check_options(options, "zarr", ["missing_chunks"])
    missing_chunks = options.get("missing_chunks", "error")
    if missing_chunks not in ("error", "fill"):
        raise OptionError(f"missing_chunks is {missing_chunks!r}. Use error or fill.")
    if (files := find_buffer(source)) is None:
        raise source.damaged("has no meta/episode_ends", "Check the path.") if source.exists() else source.not_found()
    return ReplayBuffer(files, may_fill=missing_chunks == "fill")
