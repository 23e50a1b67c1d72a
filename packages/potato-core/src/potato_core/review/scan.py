"""The one pass over the episodes that the table is made from, and its cache."""

import json
from dataclasses import astuple
from enum import IntEnum
from typing import Any, NamedTuple

from potato_core.engines import Engine, batches_of, start_engine
from potato_core.model.errors import UNUSABLE
from potato_core.model.limits import Limit
from potato_core.model.reader import Reader
from potato_core.model.runtime.progress import progress
from potato_core.plugins.checking import Finding
from potato_core.review.cache import cache_key
from potato_core.review.checks.codes import EPISODE_CODES, IMAGE_CODES
from potato_core.review.checks.episode import CheckJob
from potato_core.review.checks.format_rules import FormatRules
from potato_core.review.checks.run import check_all
from potato_core.review.measures import Measures, measures_of
from potato_core.review.motion import MotionReader
from potato_core.review.rows import Row, RowCollector
from potato_core.storage import index_cache

# Raise this whenever a measure or a check changes.
_CACHE_VERSION = 6
# Results with these findings are not cached, since an error such as too many open files may be temporary.
_MAY_BE_TEMPORARY = ("unreadable", "rules-failed")


class Depth(IntEnum):
    """How much a scan reads. Each depth includes the ones before it."""

    ATTRIBUTES = 0
    MEASURES = 1
    FINDINGS = 2
    IMAGES = 3


class TableScan(NamedTuple):
    #: The fields of `Row` and of `Measures`, with a cell for each episode.
    columns: dict[str, list[Any]]
    attributes: dict[str, list[Any]]
    #: The findings, and every per-episode code that was checked for.
    findings: list[Finding]
    codes: list[str]


def scan(reader: Reader, depth: Depth, workers: int | None, engine: str) -> TableScan:
    key = cache_key(reader)
    name = f"scan {_CACHE_VERSION} {depth.name} {key}"
    if key and (cached := index_cache.load(name)):
        found = TableScan(*json.loads(cached))
        return found._replace(findings=[Finding(*fields) for fields in found.findings])  # type: ignore[misc]
    rows = RowCollector(len(reader))
    findings: list[Finding] = []
    codes: list[str] = []
    with start_engine(engine, workers, [reader]) as runner:
        if depth < Depth.FINDINGS:
            _read_rows(reader, depth, runner, rows)
        else:
            job = CheckJob(reader, FormatRules(reader), depth is Depth.IMAGES, wants_profile=True, wants_row=True)
            findings = check_all(job, runner, rows.add).findings
            own = (code for code in EPISODE_CODES if job.deep or code not in IMAGE_CODES)
            codes = list(
                dict.fromkeys([*own, *job.rules.codes(), *(one.code for one in findings if one.episode is not None)])
            )
    found = TableScan(rows.columns(), rows.attributes(), findings, codes)
    if key and not any(one.code in _MAY_BE_TEMPORARY for one in findings):
        index_cache.save(name, json.dumps([*found[:2], [*map(astuple, findings)], codes]).encode())
    return found


def _read_rows(reader: Reader, depth: Depth, engine: Engine, rows: RowCollector) -> None:
    batches = batches_of(len(reader))
    with progress("Measuring" if depth else "Reading attributes", len(reader)) as advance:
        for batch, found in zip(batches, engine.map(_rows_at, (reader, depth), batches), strict=True):
            for position, row in zip(batch, found, strict=True):
                rows.add(position, row)
            advance(len(batch))


def _rows_at(shared: tuple[Reader, Depth], positions: range) -> list[Row]:
    reader, depth = shared
    rows = []
    for position in positions:
        row = Row()
        try:
            episode = reader.episode(position)
            Limit.FRAMES.check(episode.num_frames, f"episode {episode.episode_id}")
            row = Row.of(episode, Measures())
            rows.append(row._replace(measures=measures_of(MotionReader(episode).read())) if depth else row)
        except UNUSABLE as error:
            rows.append(row._replace(problem=str(error)))
    return rows
