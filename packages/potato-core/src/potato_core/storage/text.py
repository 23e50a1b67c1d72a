"""Decoding text and parsing JSON, with a limit on nesting."""

import codecs
import json
from typing import Any

from potato_core.model.errors import CorruptDataError
from potato_core.model.limits import Limit


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte-order mark. Raises `UnicodeDecodeError` for anything else."""
    return data.decode(json.detect_encoding(data)).removeprefix(codecs.BOM_UTF8.decode())


def parse_json(text: str, where: str) -> Any:
    """One JSON value, with `NaN` and `Infinity` as Python writes them. Raises `ValueError` if it is malformed."""
    try:
        value = json.loads(text)
    except RecursionError:
        raise CorruptDataError(f"{where} is nested too deeply to be real metadata. Check the file.") from None
    if text.count("[") + text.count("{") > Limit.NESTING.maximum:
        Limit.NESTING.check(_depth(value), where)
    return value


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return depth
