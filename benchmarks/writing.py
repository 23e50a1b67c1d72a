"""How fast Potato merges and exports, beside lerobot, the bare encoder and forge: `python -m benchmarks.writing`.

Every tool runs as its own command, start-up included, and the tools take turns. Only the bare encoder times itself.
Exits with status 1 when a target is missed.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import peers
from benchmarks import measure, outputs, report, workloads
from potato_core.engines.engine import usable_cores

_POTATO = Path(sys.executable).with_name("potato")
_BARE_ENCODER = Path(__file__).parent / "probes" / "bare_encoder.py"
_MERGE_SPEEDUP, _SHARE_OF_ENCODER, _MAX_MIB = 6, 0.8, 500
# In decibels: how far Potato's images may be from the bare encoder's, and the least that shows the right frames.
_PSNR_TOLERANCE, _MIN_PSNR = 0.1, 28


@dataclass(frozen=True)
class Tool:
    command: Sequence[str | Path]
    out: Path
    env: Mapping[str, str]
    times_itself: bool = False

    def run(self) -> measure.Run:
        shutil.rmtree(self.out, ignore_errors=True)
        run = measure.run(self.command, self.env)
        return replace(run, seconds=json.loads(run.stdout)["seconds"]) if self.times_itself else run


def in_turns(tools: Sequence[Tool], times: int) -> list[measure.Run]:
    """Each tool's median, after an uncounted round that fills the caches and compiles bytecode."""
    rounds = [[tool.run() for tool in tools] for _ in range(times + 1)]
    return [measure.median(runs) for runs in zip(*rounds[1:], strict=True)]


def potato_tool(folder: Path, *arguments: str | Path) -> Tool:
    out, env = folder / "potato", measure.bytecode_environ(folder / "bytecode") | dict(peers.OFFLINE_ENV)
    return Tool([_POTATO, *arguments, "--out", out, "--no-consumer-check"], out, env)


def lerobot_merge(folder: Path, sources: Sequence[Path], concatenates: bool) -> Tool:
    out = folder / f"lerobot-{'joined' if concatenates else 'separate'}"
    options = {
        "operation.type": "merge",
        "operation.repo_ids": str([f"potato/source{number}" for number in range(len(sources))]),
        "operation.roots": str([str(source) for source in sources]),
        "operation.concatenate_videos": str(concatenates).lower(),
        "operation.concatenate_data": str(concatenates).lower(),
        "new_repo_id": "potato/merged",
        "new_root": str(out),
    }
    program = peers.python("lerobot").with_name("lerobot-edit-dataset")
    command: list[str | Path] = [program, *(f"--{name}={value}" for name, value in options.items())]
    return Tool(command, out, {**peers.environ(), "HF_HOME": str(folder / "huggingface")})


def merge(workload: str, folder: Path, times: int) -> list[report.Row]:
    """lerobot runs with and without concatenation, and the quicker counts. Potato keeps its defaults."""
    sources = [workloads.path(workload)] * 2
    tools = [
        potato_tool(folder, "merge", *sources),
        *(lerobot_merge(folder, sources, joins) for joins in (True, False)),
    ]
    potato, *others = in_turns(tools, times)
    outputs.require_merged(sources, [tool.out for tool in tools])
    peer, name = min(others, key=lambda run: run.seconds), "lerobot-edit-dataset"
    return [
        report.speedup(f"Merge {workload} + {workload}", name, peer.seconds, potato.seconds, _MERGE_SPEEDUP),
        report.memory("The same, peak memory of all processes", name, peer.tree_mib, potato.tree_mib, _MAX_MIB),
    ]


def bare_encoder(folder: Path, aloha: Path, processes: int, parallelism: int) -> Tool:
    out = folder / f"encoder-{processes}-{parallelism}"
    command: list[str | Path] = [sys.executable, _BARE_ENCODER, aloha, out, str(processes), str(parallelism)]
    return Tool(command, out, peers.environ(), times_itself=True)


def forge_convert(folder: Path, aloha: Path) -> Tool:
    """With one worker: two write to the same files, and only one episode is left."""
    out, program = folder / "forge", peers.python("forge").with_name("forge")
    options = ["--format", "lerobot-v3", "--fps", "50"]
    return Tool([program, "convert", aloha, out, *options], out, peers.environ())


def export(folder: Path, times: int) -> list[report.Row]:
    """A trial run of each way to share out the cores chooses the encoder's best."""
    aloha, cores = workloads.path("aloha"), usable_cores()
    encoders = [bare_encoder(folder, aloha, *use) for use in ((cores, 1), (cores, 0), (1, 0))]
    quickest = min(encoders, key=lambda tool: tool.run().seconds)
    tools = [potato_tool(folder, "export", aloha, "--format", "lerobot"), quickest, forge_convert(folder, aloha)]
    potato, encoder, forge = in_turns(tools, times)

    outputs.require_converted(aloha, tools[2].out)
    ours, bare = outputs.exported_psnr(aloha, tools[0].out), outputs.encoded_psnr(aloha, quickest.out)
    if abs(ours - bare) > _PSNR_TOLERANCE or ours < _MIN_PSNR:
        raise SystemExit(f"The images differ: Potato {ours:.2f} dB, the encoder alone {bare:.2f} dB.")
    share = encoder.seconds / potato.seconds
    return [
        report.Row(
            "Export aloha to LeRobot v3",
            peer=f"the AV1 encoder alone {encoder.seconds:.2f} s; forge, in H.264, {forge.seconds:.2f} s",
            potato=f"{potato.seconds:.2f} s ({share:.0%} of the encoder)",
            target=f"{_SHARE_OF_ENCODER:.0%}",
            met=share >= _SHARE_OF_ENCODER,
        ),
        report.memory("The same, peak memory of a process", "forge", forge.process_mib, potato.process_mib, _MAX_MIB),
    ]


JOBS: dict[str, Callable[[Path, int], list[report.Row]]] = {
    "merge-arm": partial(merge, "arm"),
    "merge-wide": partial(merge, "wide"),
    "export-aloha": export,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.writing", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"{', '.join(JOBS)} (default: all)")
    parser.add_argument("--runs", type=int, default=3, help="runs to take the median of, after a warm-up (default: 3)")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"there is no job {min(unknown)}. Choose from {', '.join(JOBS)}")
    rows = []
    for name in arguments.jobs or JOBS:
        with tempfile.TemporaryDirectory() as folder:
            rows += JOBS[name](Path(folder), arguments.runs)
    print(report.table(rows))
    return 0 if all(row.met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
