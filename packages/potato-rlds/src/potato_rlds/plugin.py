"""The hooks of the RLDS format."""

from collections.abc import Mapping
from typing import Any

from potato_core.plugins import Claim, Miss, Reader, Source, check_options, hookimpl
from potato_rlds import _detection


@hookimpl
def detect(source: Source) -> Claim | Miss:
    return _detection.detect(source)


@hookimpl
def read(source: Source, options: Mapping[str, Any]) -> Reader:
    from potato_rlds._reader import RldsReader

    check_options(options, "rlds", ("data_dir", "public_root"))
    return RldsReader(source, options.get("verify"))


@hookimpl
def locate(url: str, options: Mapping[str, Any], storage_options: Mapping[str, Any]) -> Source:
    from potato_rlds import _locating

    return _locating.locate(url, options, storage_options)
