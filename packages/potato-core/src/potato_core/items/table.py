"""The rows of an items file, whether it is JSON, JSONL or CSV as a spreadsheet saves it."""

import codecs
import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, NamedTuple

from potato_core.manifest.logs import csv_header
from potato_core.model.errors import CorruptDataError
from potato_core.model.limits import Limit
from potato_core.storage import Source
from potato_core.storage.text import decode_text, parse_json

_HEAD_BYTES = 64 << 10
# JSON that starts with a comment is still treated as JSON, so that the error is about the JSON.
_JSON_START = re.compile(r'(?:(?:#|//|```).*\n)*\s*(\{\s*["}]|\[\s*([]{"\d]|\Z))')
_JSON_KEY = re.compile(r'"((?:[^"\\\n]|\\.){1,200})"\s*:')
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")


class TableRow(NamedTuple):
    """`place` is how a message points to it, such as "line 4"."""

    place: str
    cells: dict[str, Any]


def column_key(name: str) -> str:
    """A header without case or punctuation, so `Episode Index` and `episodeIndex` are `episode_index`."""
    return re.sub(r"[\W_]", "", name).casefold() or name


def peek_columns(file: Source, wanted: Collection[str]) -> list[str] | None:
    """The columns that a file's first rows seem to have, or None if it is not text. `wanted` finds a CSV's header."""
    head = file.head()
    if _CONTROL.search(_decoded_head(head)):
        return None
    text = _decoded_head(file.head(_HEAD_BYTES))
    if _JSON_START.match(text):
        return list(dict.fromkeys(_JSON_KEY.findall(text)))
    return [name for name in _find_header(text, wanted).names or () if name]


def read_rows(file: Source, wanted: Collection[str]) -> list[TableRow]:
    """Every row that is not empty. The first of `wanted` is the column that an items file must have."""
    if accident := file.accident():
        raise CorruptDataError(f"{file.url} {accident}")
    text = _read_text(file)
    rows = _json_rows(file, text, wanted) if _JSON_START.match(text) else _csv_rows(file, text, wanted)
    return [row for row in rows if not all(map((None, "").__contains__, row.cells.values()))]


def _decoded_head(head: bytes) -> str:
    return head.decode(json.detect_encoding(head), "replace").removeprefix(codecs.BOM_UTF8.decode())


def _read_text(file: Source) -> str:
    Limit.TEXT_BYTES.check(file.size, file.url)
    data = file.read_bytes()
    try:
        text = decode_text(data)
    except UnicodeDecodeError as error:
        text = data.decode(errors="replace")
        if not _CONTROL.search(text):
            line = error.object[: error.start].count(b"\n") + 1
            seen = f"is not UTF-8 on line {line}, and does not say which code page it is in"
            raise file.damaged(seen, 'Save it as UTF-8, which Excel calls "CSV UTF-8".') from None
    if _CONTROL.search(text):
        raise file.damaged("is not a text file", "Save the items as CSV, JSON or JSONL, in UTF-8.")
    return text


def _json_rows(file: Source, text: str, wanted: Collection[str]) -> Iterator[TableRow]:
    try:
        document = parse_json(text, file.url)
    except ValueError as error:
        if not text.lstrip().startswith("{") or not text.lstrip().splitlines()[0].rstrip().endswith("}"):
            raise file.damaged(f"is not valid JSON ({error})", "Correct it, or copy it again.") from None
        yield from _json_lines(file, text)
        return
    if isinstance(document, dict):
        lists = [value for value in document.values() if isinstance(value, list)]
        is_a_row = column_key(next(iter(wanted))) in map(column_key, document)
        if isinstance(document.get("items"), list) and not is_a_row:
            document = document["items"]
        else:
            document = lists[0] if len(lists) == 1 and not is_a_row else [document]
    for number, cells in enumerate(document, start=1):
        yield _json_row(file, f"item {number}", cells)


def _json_lines(file: Source, text: str) -> Iterator[TableRow]:
    url, deepest = file.url, Limit.NESTING.maximum
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), start=1):
        try:
            if line.strip():
                # The usual row is flat, and measuring its depth would take as long as parsing it.
                is_shallow = line.count("[") + line.count("{") <= deepest
                yield _json_row(file, f"line {number}", json.loads(line) if is_shallow else parse_json(line, url))
        except ValueError as error:
            raise file.damaged(f"has invalid JSON on line {number} ({error})", "Correct that line.") from None


def _json_row(file: Source, place: str, cells: Any) -> TableRow:
    if not isinstance(cells, dict):
        raise CorruptDataError(f'{place} of {file.url} is not an object. Write each item as {{"episode": ...}}.')
    # Pandas writes NaN for a cell that is empty.
    return TableRow(place, {name: None if cell != cell else cell for name, cell in cells.items()})


def _find_header(text: str, wanted: Collection[str]) -> csv_header.Header:
    keys, lines = set(map(column_key, wanted)), io.StringIO(text[:_HEAD_BYTES], newline="").readlines()
    return csv_header.find_header(lines, lambda names: len(keys.intersection(map(column_key, names))))


def _csv_rows(file: Source, text: str, wanted: Collection[str]) -> Iterator[TableRow]:
    text = text.rstrip("\x1a")
    header = _find_header(text, wanted)
    given = header.names or []
    names = [name or f"column {number}" for number, name in enumerate(given, start=1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise file.damaged(f"has more than one column named {repeated[0]!r}", "Rename or remove all but one.")
    records = csv_header.records(io.StringIO(text, newline=""), header.delimiter, strict=True)
    short_lines = []
    try:
        for record in islice(records, header.start, None):
            cells = [cell.strip() for cell in record]
            if any(cells[len(names) :]):
                seen = f"has {len(cells)} cells on line {records.line_num}, under {len(names)} headers"
                raise file.damaged(seen, f"Put quotes around a value that holds {header.delimiter!r}.")
            if any(cells) and len(cells) < len(names):
                short_lines.append(records.line_num)
            if cells != given:
                named = dict(zip(names, cells + [""] * len(names), strict=False))
                kept = {name: cell for name, cell in named.items() if cell or name in given}
                yield TableRow(f"line {records.line_num}", kept)
    except csv.Error as error:
        raise file.damaged(f"is not valid CSV on line {records.line_num} ({error})", "Check its quotes.") from None
    # Omitting trailing empty cells is common, but doing so only in a last line with no line break suggests truncation.
    if short_lines == [records.line_num] and not text.endswith(("\n", "\r")):
        seen = f"seems cut off: line {records.line_num} is its last, lacks cells and has no line break"
        raise file.damaged(seen, "Copy it again or, if it is whole, end that line.")
