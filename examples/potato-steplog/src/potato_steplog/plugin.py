"""The hooks. Potato imports this module whatever it opens, so it stays light."""

from collections.abc import Mapping
from typing import Any

from potato_core.plugins import Claim, Evidence, Miss, Reader, Source, check_options, hookimpl


@hookimpl
def detect(source: Source) -> Claim | Miss:
    if not source.is_file("steplog.json"):
        return Miss("no steplog.json")
    return Claim("steplog", Evidence.DECLARED, "it has steplog.json")


@hookimpl
def read(source: Source, options: Mapping[str, Any]) -> Reader:
    from potato_steplog.reader import StepLog

    check_options(options, "steplog")
    return StepLog(source)
