"""Cutting a large parquet footer into slices that pyarrow can parse one at a time.

LeRobot writes a row group for each episode, so a file of short episodes has a footer of tens of megabytes, and pyarrow
needs fifteen times that to parse it whole. A footer is a Thrift compact struct whose fourth field lists the row groups.
"""

import re
from typing import NamedTuple

from potato_core.plugins import Source

_ROW_GROUPS_FIELD = 4
_BYTE, _DOUBLE, _BINARY, _LIST, _STRUCT = 3, 7, 8, 9, 12
_BOOLEANS, _INTEGERS = (1, 2), (4, 5, 6)
_LONG_LIST = 0xF0
_MOST_DEPTH = 16
# After the header of a row group's list of columns: the first one's file offset, then its metadata, then its type.
_FIRST_COLUMN = rb"\x26[\x80-\xff]{0,9}[\x00-\x7f]\x1c\x15"


class SlicedFooter(NamedTuple):
    """What stands before and after the row groups, and where in the file each of them starts and the last ends."""

    before: bytes
    after: bytes
    edges: list[int]

    def slice(self, source: Source, groups: range) -> bytes:
        """The footer of a file that has only these row groups."""
        count, header = len(groups), bytearray([_LONG_LIST | _STRUCT])
        while count >= 0x80:
            header.append(count & 0x7F | 0x80)
            count >>= 7
        header.append(count)
        chosen = source.read_range(self.edges[groups.start], self.edges[groups.stop])
        return b"".join((self.before, header, chosen, self.after))


def cut(footer: bytes, offset: int) -> SlicedFooter:
    """Raises `ValueError` for a footer that is not laid out as expected, which must then be parsed whole."""
    try:
        list_start = _row_groups_start(footer)
        count, _, first = _list_header(footer, list_start)
        # Walking every row group in Python would take ten seconds, so their starts are found by their looks.
        opening = footer[first : _list_header(footer, first + 1)[2]]
        pattern = re.compile(re.escape(b"\0" + opening) + _FIRST_COLUMN)
        edges = [first, *(found.start() + 1 for found in pattern.finditer(footer, first))]
        if len(edges) != count:
            raise ValueError("the row groups cannot be told apart")
        edges.append(_skip(footer, edges[-1], _STRUCT, 0))
    except IndexError:
        raise ValueError("the footer ends too soon") from None
    return SlicedFooter(footer[:list_start], footer[edges[-1] :], [offset + edge for edge in edges])


def _row_groups_start(data: bytes) -> int:
    position, field = 0, 0
    while True:
        step, kind = divmod(data[position], 16)
        field += step
        if (field, kind) == (_ROW_GROUPS_FIELD, _LIST):
            return position + 1
        if not step or field >= _ROW_GROUPS_FIELD:
            raise ValueError("the footer's fields are in an unusual order")
        position = _skip(data, position + 1, kind, 0)


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        value |= (data[position + place] & 0x7F) << (7 * place)
        if data[position + place] < 0x80:
            return value, position + place + 1
    raise ValueError("a number is too long")


def _list_header(data: bytes, position: int) -> tuple[int, int, int]:
    """The number of items, their kind, and where the first starts."""
    count, kind = divmod(data[position], 16)
    count, first = _varint(data, position + 1) if data[position] >= _LONG_LIST else (count, position + 1)
    if count > len(data) - first:
        raise ValueError("a list is longer than the footer")
    return count, kind, first


def _skip(data: bytes, position: int, kind: int, depth: int) -> int:
    """Where the value at `position` ends."""
    if kind in _INTEGERS:
        return _varint(data, position)[1]
    if kind in (*_BOOLEANS, _BYTE, _DOUBLE):
        return position + {_BYTE: 1, _DOUBLE: 8}.get(kind, 0)
    if kind == _BINARY:
        return sum(_varint(data, position))
    if kind == _LIST and depth < _MOST_DEPTH:
        count, item, position = _list_header(data, position)
        for _ in range(count):
            position = _skip(data, position, _BYTE if item in _BOOLEANS else item, depth + 1)
        return position
    if kind != _STRUCT or depth >= _MOST_DEPTH:
        raise ValueError("a value is of an unexpected kind")
    while header := data[position]:
        # A header without a step is followed by the field's whole number.
        position = position + 1 if header >> 4 else _varint(data, position + 1)[1]
        position = _skip(data, position, header & 0x0F, depth + 1)
    return position + 1
