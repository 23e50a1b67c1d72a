"""Find what would spoil a training run: damaged files, bad values, bad demonstrations, stale statistics.

Exits with 1 if there are errors, or with --strict if there are warnings too.
"""

import argparse
import re
from collections import Counter
from collections.abc import Iterator

from potato_core.cli.options import (
    add_engine_options,
    add_json_option,
    add_source_options,
    open_whole,
    share,
    storage_options,
)
from potato_core.cli.output import Styled, counted, line, show, show_json
from potato_core.model.errors import UNREADABLE, UnknownFormatError
from potato_core.model.naming import list_names
from potato_core.ops.check import CheckReport, check
from potato_core.ops.check.api import report_unopened
from potato_core.plugins.checking import Finding
from potato_core.plugins.opened import locate

EXAMPLES = """
    potato check kitchen
    potato check s3://lab/towels.h5 --deep --strict
    potato check merged --max-outside 5% --json
"""
_MAX_EXAMPLES = 3
_MAX_WHOLE_DATASET_FINDINGS = 8
_MAX_NAMES = 8


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", metavar="URL", help="a dataset or an items file, by path or URL")
    parser.add_argument("--deep", action="store_true", help="also decode every camera frame")
    parser.add_argument("--strict", action="store_true", help="exit with 1 on warnings too")
    parser.add_argument(
        "--max-outside",
        type=share,
        default=0.1,
        metavar="SHARE",
        help="the fraction of frames that may lie outside the stored q01..q99, as 0.1 or 10%% (default: 10%%)",
    )
    add_json_option(parser)
    add_source_options(parser)
    add_engine_options(parser)


def run(arguments: argparse.Namespace) -> int:
    try:
        dataset = open_whole(arguments.url, arguments, verify=True)
    except UnknownFormatError:
        # Nothing here is known to be a dataset, so there is nothing to report on.
        raise
    except UNREADABLE as error:
        report = report_unopened(locate(arguments.url, {}, storage_options(arguments)), error, arguments.deep)
    else:
        options = {name: getattr(arguments, name) for name in ("deep", "where", "max_outside", "workers", "engine")}
        report = check(dataset, exclude=arguments.exclude or (), **options)
    if arguments.json:
        show_json(report.to_json())
    else:
        show(*_page(report))
    return int(bool(report.findings) if arguments.strict else not report.ok)


def _page(report: CheckReport) -> Iterator[str]:
    size = f"{report.format}, {counted(report.num_episodes, 'episode')}, {counted(report.num_frames, 'frame')}"
    yield line(Styled(report.url, "bold"), f"  {size}" if report.format else "")
    for group in report.groups():
        yield ""
        yield from _group(group, report)
    yield ""
    for reason in report.skipped:
        yield line("Not checked: ", reason)
    verdict = f"{counted(len(report.errors), 'error')}, {counted(len(report.warnings), 'warning')}."
    hint = "" if report.deep or not report.format else " Images were not decoded; --deep does that."
    yield line(Styled(verdict, "green" if report.ok else "red"), hint)


def _frame(one: Finding) -> str | None:
    """The frame to print beside a finding, or None if it is frame 0 or the message names it already."""
    return (
        f"frame {one.frame:,}"
        if one.frame and not re.search(rf"(frame |row |\(){one.frame:,}\b", one.message)
        else None
    )


def _group(findings: list[Finding], report: CheckReport) -> Iterator[str]:
    """Print one group of findings in a few lines, however many there are."""
    first = findings[0]
    episodes = list(dict.fromkeys(one.episode for one in findings if one.episode is not None))
    is_everywhere = len(episodes) == report.num_episodes > 1
    extent = f"all {len(episodes):,} episodes" if is_everywhere else counted(len(episodes), "episode")
    listed = "" if is_everywhere or len(episodes) < 2 else f": {list_names(episodes, _MAX_NAMES)}"
    label = Styled(first.severity, "red" if first.severity == "error" else "yellow")
    yield line(label, " ", Styled(first.code, "bold"), f" in {extent}{listed}" if episodes else "")

    examples = [one for one in findings if one.episode is None][:_MAX_WHOLE_DATASET_FINDINGS]
    by_field: dict[str | None, Finding] = {}
    for one in findings:
        if one.episode is not None:
            by_field.setdefault(one.field, one)
    examples += findings if len(findings) <= _MAX_EXAMPLES and not examples else [*by_field.values()][:_MAX_EXAMPLES]
    for one in examples:
        field = None if one.message.startswith(f"{one.field} ") else one.field
        place = ", ".join(filter(None, (one.episode and f"episode {one.episode}", field, _frame(one))))
        shows_file = one.file and one.file != report.url and one.file not in one.message
        yield line(
            "  ", f"{place}: " if place else "", one.message, Styled(f" ({one.file})" if shows_file else "", "dim")
        )
    if rest := len(findings) - len(examples):
        fields = list(dict.fromkeys(one.field for one in findings if one.field))
        among = f" The fields: {list_names(fields, _MAX_NAMES)}." if len(fields) > _MAX_EXAMPLES else ""
        yield line(Styled(f"  And {rest:,} more like that; --json lists them all.{among}", "dim"))
    if first.severity == "error" and report.num_episodes > 1:
        times = Counter(one.field for one in findings if one.field and one.episode is not None)
        if lost := [field for field, count in times.items() if count >= report.num_episodes]:
            yield line(f"  No episode has a usable {list_names(lost, _MAX_NAMES)}. Use --drop to export the rest.")
