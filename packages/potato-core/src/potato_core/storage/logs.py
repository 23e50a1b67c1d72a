"""Keeping signatures out of urllib3's log, which quotes each request's query."""

import contextlib
import logging
import re
from collections.abc import Iterator
from contextvars import ContextVar

_QUERY = re.compile(r"\?[^\s\"']+")
# What other libraries ask of urllib3 is logged as before.
_is_ours = ContextVar("is_ours", default=False)


@contextlib.contextmanager
def unlogged_queries() -> Iterator[None]:
    token = _is_ours.set(True)
    try:
        yield
    finally:
        _is_ours.reset(token)


def _drop_queries(record: logging.LogRecord) -> bool:
    if _is_ours.get():
        record.msg, record.args = _QUERY.sub("", record.getMessage()), ()
    return True


for _name in ("urllib3.connection", "urllib3.connectionpool"):
    logging.getLogger(_name).addFilter(_drop_queries)
