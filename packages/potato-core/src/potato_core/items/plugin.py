"""The hooks of the items format."""

from collections.abc import Mapping
from typing import Any

from potato_core.plugins import Claim, Evidence, Miss, Reader, Source, hookimpl, list_names


@hookimpl
def detect(source: Source) -> Claim | Miss:
    if not source.is_file():
        return Miss("not a file")
    from potato_core.items.item import EPISODE_FIELD, SOURCE_FIELD
    from potato_core.items.table import column_key, peek_columns

    columns = peek_columns(source, (SOURCE_FIELD, EPISODE_FIELD, "id"))
    if columns is None:
        is_workbook = source.head().startswith(b"PK") and source.name.lower().endswith((".xlsx", ".ods"))
        return Miss("a workbook; save its sheet as CSV" if is_workbook else "not JSON, JSONL or CSV")
    if SOURCE_FIELD in map(column_key, columns):
        return Claim("items", Evidence.LAYOUT, f"its rows have the column {SOURCE_FIELD!r}")
    if columns in ([], ["items"]) and source.head().translate(None, b" \t\r\n") in (b"[]", b'{"items":[]}'):
        return Claim("items", Evidence.SIGNATURE, "it is an empty list")
    if len(columns) < 2:
        return Miss(f"no column {SOURCE_FIELD!r}")
    return Miss(
        f"no column {SOURCE_FIELD!r} among {list_names([name[:40] for name in columns], 8)}; "
        "name another with --source-field or open_items"
    )


@hookimpl
def read(source: Source, options: Mapping[str, Any]) -> Reader:
    from potato_core.items.reader import ItemsReader

    return ItemsReader(source, options)
