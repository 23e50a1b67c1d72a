"""Run lerobot-train on datasets of any format, without converting them.

Everything after -- goes to lerobot-train, which needs no --dataset.repo_id here. lerobot must be installed.
"""

import argparse

from potato_core.cli.options import add_source_options, comma_list, name_list
from potato_core.cli.output import note
from potato_core.cli.view_options import add_view_options, open_views
from potato_core.model.errors import OptionError
from potato_core.model.runtime.dependencies import require

EXAMPLES = """
    potato train aloha/ -- --policy.type=act --output_dir=runs/act
    potato train monday.h5 tuesday.h5 --weights 3,1 --only-usable -- --policy.type=diffusion
"""
#: The words after `--` are not parsed, and `run` gets them as `arguments.rest`.
REST = "-- ARGS"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="SRC", help="datasets or items files, by path or URL")
    weights = "each source's share of the samples (default: every frame counts the same)"
    add("--weights", type=_weights, metavar="A,B", help=weights)
    add("--allow-new-data", action="store_true", help="resume from a checkpoint that was trained on other data")
    add_source_options(parser)
    add = add_view_options(parser)[0].add_argument
    add("--common", action="store_true", help="keep only the cameras that every episode has")
    mixed = "accept episodes that differ in this convention"
    add("--allow-mixed", type=name_list, action="extend", default=[], metavar="KEY", help=mixed)


def run(arguments: argparse.Namespace) -> int:
    from potato_core.mixing import mix
    from potato_core.ops.training.scratch import removing_scratch_on_termination

    sources, weights = arguments.sources, arguments.weights
    if weights is not None and len(weights) != len(sources):
        raise OptionError(f"--weights needs one number for each source: {len(sources)}, with commas between them.")
    if not arguments.rest:
        raise OptionError("lerobot-train needs a policy. End the command with its arguments: -- --policy.type=act")
    needs = {"package": "potato-lerobot", "purpose": "`potato train`"}
    require("potato_lerobot", **needs)
    require("potato_lerobot.training.versions", **needs).require_lerobot(needs["purpose"])
    views = open_views(sources, arguments)
    with removing_scratch_on_termination():
        return require("potato_lerobot.training.launch", **needs).train(
            views if weights is None else mix(views, weights),
            arguments.rest,
            common=arguments.common,
            allow_mixed=arguments.allow_mixed,
            allow_new_data=arguments.allow_new_data,
            note=note,
        )


def _weights(text: str) -> list[float]:
    try:
        return [float(part) for part in comma_list(text)]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers such as 3,1") from None
