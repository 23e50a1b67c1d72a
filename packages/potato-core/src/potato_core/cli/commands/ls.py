"""List a dataset's episodes, with their lengths, splits and instructions."""

import argparse
from collections import defaultdict
from typing import Any

from potato_core.cli.options import add_json_option, add_source_options, open_source
from potato_core.cli.output import Styled, complain, counted, first_line, note, show, show_json, table
from potato_core.dataset import Dataset

EXAMPLES = """
    potato ls kitchen
    potato ls s3://lab/towels.h5 --split usable
    potato ls bridge/1.0.0 --scan --json
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", metavar="URL", help="a dataset or an items file, by path or URL")
    parser.add_argument("--scan", action="store_true", help="read what metadata alone cannot say")
    add_json_option(parser)
    add_source_options(parser)


def run(arguments: argparse.Namespace) -> int:
    episodes = _describe(open_source(arguments.url, arguments), arguments.scan)
    if arguments.json:
        show_json(episodes)
    else:
        show(*table(map(_row, episodes), ("episode", "frames", "splits", "instruction"), right={1}))
        if not episodes:
            note("The dataset has no episodes.")
        elif any(None in (one["num_frames"], one["instruction"]) and not one["problem"] for one in episodes):
            note("? stands for what is unknown until --scan has read it.")
    if problems := [one["problem"] for one in episodes if one["problem"]]:
        complain("warning", f"{counted(len(problems), 'episode')} cannot be read. The first: {problems[0]}")
    return 0


def _describe(dataset: Dataset, scan: bool) -> list[dict[str, Any]]:
    splits = defaultdict(list)
    for name, positions in dataset.splits.items():
        for position in positions:
            splits[position].append(name)
    summaries = dataset.reader.summaries(range(len(dataset)), scan)
    return [
        {
            "position": position,
            "episode_id": episode_id,
            "num_frames": summary.num_frames,
            "instruction": summary.instruction,
            "splits": splits.get(position, ()),
            "problem": summary.problem,
        }
        for position, (episode_id, summary) in enumerate(zip(dataset.episode_ids, summaries, strict=True))
    ]


def _row(episode: dict[str, Any]) -> tuple[object, ...]:
    frames, instruction = episode["num_frames"], episode["instruction"]
    if episode["problem"]:
        instruction = Styled(f"unreadable: {first_line(episode['problem'])}", "red")
    return (
        episode["episode_id"],
        "?" if frames is None else f"{frames:,}",
        ",".join(episode["splits"]),
        "?" if instruction is None else instruction,
    )
