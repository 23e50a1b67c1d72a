"""Interpreting the rows of an items file: each one's source, episode, id and split."""

import functools
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from potato_core.items.table import TableRow, column_key, peek_columns, read_rows
from potato_core.manifest.entry import as_key, shown
from potato_core.model.errors import CorruptDataError, OptionError
from potato_core.model.limits import Limit
from potato_core.model.naming import list_names, offer_names, similar_texts
from potato_core.storage import Source
from potato_core.storage.urls import redact, without_credentials

SOURCE_FIELD = "episode"
EPISODE_FIELD = "episode_index"
_WITH_ZERO_DECIMALS = re.compile(r"([0-9]+)[.,]0+")
_WITH_SEPARATORS = re.compile(r"[1-9][0-9]{0,2}([.,'\s][0-9]{3})+")


class Item(NamedTuple):
    """`key` is None where the source has only one episode. `columns` holds the row's other cells."""

    place: str
    id: str
    source: str
    key: str | None
    split: str | None
    columns: dict[str, Any]


def read_items(file: Source, source_field: str, episode_field: str) -> list[Item]:
    wanted = (source_field, episode_field, "id", "split")
    rows = read_rows(file, wanted)
    Limit.EPISODES.check(len(rows), file.url)
    columns = dict.fromkeys(name for row in rows for name in row.cells) or peek_columns(file, wanted) or ()
    keys = set(map(column_key, columns))
    if columns and column_key(source_field) not in keys and (rows or "items" not in keys):
        raise _no_column(file, source_field, columns, "source")
    if rows and episode_field != EPISODE_FIELD and column_key(episode_field) not in keys:
        raise _no_column(file, episode_field, columns, "episode")
    items = [_item(file, row, wanted) for row in rows]
    return _with_unique_ids(file, _with_one_spelling_of_each_split(items))


def _with_one_spelling_of_each_split(items: list[Item]) -> list[Item]:
    """Merge split names such as `Train` and `train`. The shortest spelling wins, and then the lower-case one."""
    groups = similar_texts(item.split for item in items if item.split is not None)
    plainest = [min(group, key=lambda name: (len(name), not name.islower())) for group in groups]
    usual: dict[str | None, str] = {name: one for group, one in zip(groups, plainest, strict=True) for name in group}
    return [item._replace(split=usual[item.split]) if item.split in usual else item for item in items]


def _no_column(file: Source, name: str, columns: Collection[str], what: str) -> OptionError:
    return OptionError(
        f"{file.url} has no column {name!r}. {offer_names(name, columns, 'columns')} "
        f"Name the one that holds each row's {what} with {what}_field= or --{what}-field."
    )


def _item(file: Source, row: TableRow, wanted: tuple[str, ...]) -> Item:
    names, others = _match(tuple(row.cells), wanted)
    source, key, item_id, split = [_text(file, row, found) if found else None for found in names]
    if source is None:
        raise CorruptDataError(f"{row.place} of {file.url} has nothing under {wanted[0]!r}. Fill it in, or remove it.")
    if key is not None and not key.isdecimal():
        key = _without_decimals(file, row, key)
    return Item(
        row.place, _redacted(item_id or ""), source, key, split, {name: _redacted(row.cells[name]) for name in others}
    )


def _redacted(cell: Any) -> Any:
    """A cell without credentials in any URL, since ids and metadata are shown and exported."""
    if isinstance(cell, str):
        return without_credentials(cell)
    if isinstance(cell, dict):
        return {name: _redacted(inner) for name, inner in cell.items()}
    return list(map(_redacted, cell)) if isinstance(cell, list) else cell


def _named(source: str) -> str:
    return (redact(source) if "@" in source or "?" in source else source).rstrip("/")


def _without_decimals(file: Source, row: TableRow, key: str) -> str:
    if _WITH_SEPARATORS.fullmatch(key):
        raise CorruptDataError(
            f"{row.place} of {file.url} has the episode {key!r}, which may be a number with decimals or with "
            "thousands. Write it in digits alone."
        )
    return number[1] if (number := _WITH_ZERO_DECIMALS.fullmatch(key)) else key


@functools.lru_cache(64)
def _match(names: tuple[str, ...], wanted: tuple[str, ...]) -> tuple[list[list[str]], list[str]]:
    """The headers that match each wanted column, and the headers to keep as metadata.

    An exact name wins over one that differs only in case or punctuation.
    """
    found = [
        [one] if one in names else [name for name in names if column_key(name) == column_key(one)] for one in wanted
    ]
    return found, [name for name in names if all(name not in fitting for fitting in found[:3])]


def _text(file: Source, row: TableRow, names: list[str]) -> str | None:
    if len(names) > 1:
        raise CorruptDataError(f"{row.place} of {file.url} has the columns {list_names(names)}. Keep one of them.")
    cell = row.cells[names[0]]
    if cell is None:
        return None
    if (text := as_key(cell)) is None:
        raise CorruptDataError(
            f"{row.place} of {file.url} has {shown(cell)} under {names[0]!r}. Make it a string or a whole number."
        )
    return text or None


def _with_unique_ids(file: Source, items: list[Item]) -> list[Item]:
    """Refuse repeated ids, and give each row without one an id made of its source and key."""
    places: dict[str, str] = {}
    for item in items:
        if item.id and places.setdefault(item.id, item.place) != item.place:
            raise CorruptDataError(
                f"{file.url} has the id {item.id!r} in both {places[item.id]} and {item.place}. Give each its own."
            )
    copies: dict[str, int] = {}
    for position, item in enumerate(items):
        if not item.id:
            unique = name = _named(item.source) + ("" if item.key is None else f"/{item.key}")
            while places.setdefault(unique, item.place) != item.place:
                copies[name] = copies.get(name, 1) + 1
                unique = f"{name}#{copies[name]}"
            items[position] = item._replace(id=unique)
    return items
