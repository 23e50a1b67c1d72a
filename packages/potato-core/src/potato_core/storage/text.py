"""Text and JSON as people and their editors save them."""

import codecs
import io
import json
from collections.abc import Iterable, Iterator
from typing import Any

from potato_core.model.errors import CorruptDataError
from potato_core.model.limits import Limit


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte-order mark. Raises `UnicodeDecodeError` for anything else."""
    return data.decode(json.detect_encoding(data)).removeprefix(codecs.BOM_UTF8.decode())


def decode_lines(blocks: Iterable[bytes]) -> Iterator[str]:
    """The lines of what `decode_text` takes, one block in memory at a time. The first needs 4 bytes, or all there are.

    >>> list(decode_lines([b"one\\r", b"\\ntw", b"o\\rthree"]))
    ['one', 'two', 'three']
    """
    decoder = None
    pieces: list[str] = []
    for block in blocks:
        if decoder is None:
            decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(json.detect_encoding(block))(), True)
            text = decoder.decode(block).removeprefix(codecs.BOM_UTF8.decode())
        else:
            text = decoder.decode(block)
        *lines, rest = text.split("\n")
        if lines:
            lines[0], pieces = "".join([*pieces, lines[0]]), []
        pieces.append(rest)
        yield from lines
    if decoder is not None:
        yield from "".join([*pieces, decoder.decode(b"", final=True)]).split("\n")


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
