"""The options and the output that `export` and `merge` share."""

import argparse
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from potato_core.cli.options import (
    Once,
    add_engine_options,
    add_json_option,
    add_source_options,
    by_field,
    comma_list,
    name_list,
    one_each,
    open_source,
    positive_integer,
    repeatable_pair,
    storage_options,
)
from potato_core.cli.output import Styled, counted, line, note, show, show_json, table
from potato_core.model.errors import OptionError

if TYPE_CHECKING:
    from potato_core.ops.export import ExportReport

_MOST_LISTED = 20
_PASSED_AS_GIVEN = (
    *("episodes", "only_usable", "cameras", "drop", "common", "fps", "action", "state", "task", "fold_tasks"),
    *("trim_idle", "swap_channels", "robot_type", "codec", "crf", "lossless", "chunk_size", "data_file_mb"),
    *("video_file_mb", "concatenate", "modality", "overwrite", "dry_run", "consumer_check", "verify_with"),
    *("allow_mixed", "max_gap", "labels", "workers", "engine"),
)


def add_writing_options(parser: argparse.ArgumentParser, needs_format: bool) -> None:
    names: dict[str, Any] = {"type": name_list, "action": "extend"}
    flag: dict[str, Any] = {"action": "store_const", "const": True}
    add = parser.add_argument
    add("sources", nargs="+", metavar="SRC", help="datasets or items files, by path or URL")
    add("--out", required=True, metavar="URL", help="where to write")
    formats = "lerobot, lerobot-v2, hdf5, rlds or manifest" + ("" if needs_format else " (default: the sources')")
    add("--format", required=needs_format, metavar="F", help=formats)
    add("--overwrite", **flag, help="replace a dataset that is there, once the new one is whole")
    add("--dry-run", **flag, help="print the plan and write nothing")
    add_json_option(parser)

    add = parser.add_argument_group("choosing").add_argument
    add("--episodes", type=_episode_keys, action="extend", metavar="KEYS", help="such as 0-9,demo_12, of each source")
    add("--only-usable", **flag, help="leave out episodes that are rejected, masked out, unreadable or have errors")
    labels = "add this labels file's phases and outcomes; --only-usable heeds its verdicts"
    add("--labels", action=Once, metavar="URL", help=labels)
    add("--cameras", **names, metavar="A,B", help="keep only these cameras")
    add("--drop", **names, metavar="A,B", help="leave out these fields")
    add("--common", **flag, help="keep only the fields that every episode has")
    mixed = "join episodes that differ in this convention, such as control_delta"
    add("--allow-mixed", **names, metavar="KEY", help=mixed)

    add = parser.add_argument_group("changing (by the source's own field names)").add_argument
    add("--fps", type=float, metavar="N", help="resample every field to this rate")
    methods = "nearest, hold, linear, slerp, angle or sum; sum:6,nearest by component"
    add("--interpolate", **repeatable_pair("FIELD=HOW"), help=methods)
    add("--max-gap", type=float, metavar="SECONDS", help="the longest gap that --fps may fill (default: 1)")
    add("--action", **names, metavar="A,B", help="recorded fields, joints/position or joints/position_delta")
    add("--state", **names, metavar="A,B", help="the fields that make the state")
    add("--rename", **repeatable_pair("A=B"), help="rename a field")
    add("--resize", type=_camera_size, action="append", metavar="[CAM=]WxH", help="resize one camera, or all")
    add("--flip", action="append", metavar="CAM[=HOW]", help="flip a camera: vertical (default), horizontal or both")
    add("--swap-channels", **names, metavar="CAM", help="exchange a camera's red and blue")
    add("--cast", **repeatable_pair("FIELD=DTYPE"), help="give a signal one dtype")
    add("--components", **repeatable_pair("FIELD=A,B"), help="put a vector's components in this order, or name them")
    add("--trim-idle", **flag, help="cut the motionless frames at both ends")
    add("--task", action=Once, type=_instruction, metavar="TEXT", help="give every episode this instruction")
    add("--retask", **repeatable_pair("OLD=NEW"), help="reword one instruction, and keep the others")
    add("--fold-tasks", **flag, help="join instructions that differ only in case, spacing or end punctuation")
    add("--robot-type", metavar="NAME", help="the robot type to record")

    add = parser.add_argument_group("writing").add_argument
    add("--codec", metavar="NAME", help="encode pictures afresh with this codec")
    add("--crf", type=int, metavar="N", help="encode video afresh at this quality; lower is better")
    add("--lossless", **flag, help="keep every pixel exactly")
    add("--chunk-size", type=positive_integer, metavar="N", help="LeRobot: files in a chunk folder")
    add("--data-file-mb", type=float, metavar="MB", help="LeRobot: the size at which a new data file starts")
    add("--video-file-mb", type=float, metavar="MB", help="LeRobot: the size at which a new video file starts")
    off: dict[str, Any] = {"action": "store_const", "const": False}
    add("--no-concatenate", **off, dest="concatenate", help="LeRobot: keep files separate")
    add("--modality", **flag, help="LeRobot: make GR00T's modality.json")
    add("--verify-with", metavar="PYTHON", help="load the result with the lerobot of this interpreter")
    add("--no-consumer-check", **off, dest="consumer_check", help="do not load the result with lerobot")
    add_source_options(parser)
    add_engine_options(parser)


def run_writing(operation: Callable[..., "ExportReport"], arguments: argparse.Namespace) -> int:
    options = {name: value for name in _PASSED_AS_GIVEN if (value := getattr(arguments, name)) is not None}
    options |= {name: by_field(arguments, name) for name in ("interpolate", "rename", "cast")}
    options["retask"] = one_each(arguments.retask, "retask")
    options["components"] = {name: comma_list(parts) for name, parts in by_field(arguments, "components").items()}
    flips = (one.partition("=") for one in arguments.flip or ())
    options["flip"] = one_each(((camera, how or "vertical") for camera, _, how in flips), "flip")
    options["resize"] = _sizes(arguments.resize or ())
    # As changes, these apply to the sources that have the field, where opening would refuse those that do not.
    options |= {"units": by_field(arguments, "unit"), "roles": by_field(arguments, "role")}
    opening = argparse.Namespace(**{**vars(arguments), "unit": [], "role": []})
    sources = [open_source(url, opening, verify=True) for url in arguments.sources]

    def announce(plan: "ExportReport") -> None:
        if not arguments.json:
            show(*_plan_lines(plan))
        elif not arguments.dry_run:
            for loss in plan.losses:
                note(f"Not kept: {loss}")

    stores = storage_options(arguments)
    report = operation(sources, arguments.out, arguments.format, storage_options=stores, on_plan=announce, **options)
    if arguments.json:
        show_json(report.to_json())
    else:
        show("", *_outcome_lines(report))
    return 0


def _plan_lines(plan: "ExportReport") -> Iterator[str | Styled]:
    totals = f"{counted(plan.episodes, 'episode')}, {counted(plan.frames, 'frame')} at {plan.fps:g} fps"
    yield line(Styled(plan.out, "bold"), f"  {plan.format}: {totals}")
    fields = [(new, f"= {' + '.join(parts)}") for new, parts in plan.joined.items()]
    fields += [(new, f"from {old}") for old, new in plan.renamed.items()]
    streams = [
        (name, how, Styled("lossy" if name in plan.lossy else "", "yellow")) for name, how in plan.streams.items()
    ]
    sections: dict[str, Sequence[Sequence[object]]] = {
        "Tasks": [(counted(count, "episode"), text or Styled("(none)", "dim")) for text, count in plan.tasks.items()],
        "Fields": fields,
        "Cameras": streams,
        "Assumed": [(one,) for one in plan.assumptions],
        "Not kept": [(Styled(one, "yellow"),) for one in plan.losses],
        "Left out": [(str(one),) for one in plan.left_out],
        "Notes": [(one,) for one in plan.notes],
    }
    for heading, rows in sections.items():
        if rows:
            most = len(rows) if heading == "Not kept" else _MOST_LISTED
            yield ""
            yield Styled(heading, "bold")
            yield from table(rows[:most], indent=2)
            if len(rows) > most:
                yield Styled(f"  and {len(rows) - most:,} more, which --json lists", "dim")


def _outcome_lines(report: "ExportReport") -> Iterator[str | Styled]:
    if not report.written:
        yield "Dry run: nothing was written."
        return
    resumed = f", resuming after {report.resumed_parts} of {report.parts} parts" if report.resumed_parts else ""
    yield line(Styled("Wrote ", "green"), f"{report.out}{resumed}. It passed these checks:")
    yield from table([(check,) for check in report.checks], indent=2)


def _instruction(text: str) -> str:
    if not text.strip():
        # Most often a shell variable that was never set.
        raise argparse.ArgumentTypeError("is empty, and would erase every instruction")
    return text


def _episode_keys(text: str) -> list[str]:
    keys: list[str] = []
    for key in comma_list(text):
        span = re.fullmatch(r"([0-9]{1,7})-([0-9]{1,7})", key)
        if span and int(span[1]) > int(span[2]):
            raise argparse.ArgumentTypeError(f"{key} runs backwards. Write it as {span[2]}-{span[1]}")
        keys += map(str, range(int(span[1]), int(span[2]) + 1)) if span else [key]
    return keys


def _camera_size(text: str) -> tuple[str, tuple[int, int]]:
    if not (found := re.fullmatch(r"(?:([^=]+)=)?([0-9]+)[xX]([0-9]+)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 640x480, alone or after CAM= for one camera")
    return found[1] or "", (int(found[3]), int(found[2]))


def _sizes(given: Sequence[tuple[str, tuple[int, int]]]) -> tuple[int, int] | dict[str, tuple[int, int]]:
    sizes = one_each(given, "resize")
    if "" in sizes and len(sizes) > 1:
        raise OptionError("--resize takes one size for all cameras, or a size for each camera named, but not both.")
    return sizes.get("", sizes)
