"""A teleoperation take to LeRobot v3, beside rosbag-resurrector, and how that grows: `python -m benchmarks.teleop`.

It needs the test dependencies, and builds the peer on first use. The peer takes minutes, so each side runs once and
CPU time is compared, which a busy machine changes least. Exits with status 1 when a target is missed.
"""

import argparse
import heapq
import io
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

import peers
import potato_core as potato
from benchmarks import measure, report
from benchmarks.workloads.writers.synthetic import footage
from peers import cache
from tests.support import bags, teleop

_SECONDS, _FPS = 20, 30
_SPEEDUP, _MAX_MIB, _TIME_GROWTH, _MEMORY_GROWTH = 3.5, 500, 12, 1.5
_JOINT_RATES = {teleop.FOLLOWER: 500, teleop.LEADER: 100}


def workload(seconds: int) -> Path:
    """Joints at 500 Hz, commands at 100 Hz and two 640x480 JPEG cameras at 30 Hz, in zstd chunks of 768 KiB."""
    path = cache.directory("POTATO_WORKLOADS", "workloads") / f"teleop-{seconds}.mcap"
    with cache.locked(path):
        if not path.exists():
            topics = [_joints(topic, seconds) for topic in _JOINT_RATES]
            topics += [_images(topic, seed, seconds) for seed, topic in enumerate((teleop.TOP, teleop.WRIST), 1)]
            messages = heapq.merge([bags.text("/task", 0, teleop.TASK)], *topics, key=lambda one: one.seconds)
            bags.write_mcap(path.with_suffix(".partial"), messages, chunk_size=768 << 10).rename(path)
    return path


def _joints(topic: str, seconds: int) -> Iterator[bags.Message]:
    for time in np.arange(seconds * _JOINT_RATES[topic]) / _JOINT_RATES[topic]:
        position = teleop.positions(time, topic == teleop.LEADER)
        # The peer cannot decode a JointState with empty arrays.
        yield bags.joint_state(topic, time, teleop.JOINTS, position, velocity=position / 2, effort=-position)


def _images(topic: str, seed: int, seconds: int) -> Iterator[bags.Message]:
    """A longer take shows the same footage again."""
    files = []
    for frame in footage(np.random.default_rng(seed), _SECONDS * _FPS, 480, 640):
        Image.fromarray(frame).save(file := io.BytesIO(), "JPEG", quality=93)
        files.append(file.getvalue())
    for number in range(seconds * _FPS):
        yield bags.compressed_image(topic, 0.0105 * seed + number / _FPS, files[number % len(files)])


def run_peer(take: Path, out: Path) -> measure.Run:
    program = peers.python("resurrector").with_name("resurrector")
    topics = [word for topic in teleop.SCHEDULE for word in ("--topics", topic)]
    options = ["--format", "lerobot", "--downsample", str(_FPS), "--action-topic", teleop.LEADER, "--task", teleop.TASK]
    # It keeps an index in the home folder.
    env = peers.environ() | {"HOME": str(out.parent)}
    return measure.run([program, "export", take, *topics, *options, "--output", out], env)


def run_potato(take: Path, out: Path) -> measure.Run:
    env = measure.bytecode_environ(out.parent / "bytecode") | dict(peers.OFFLINE_ENV)
    env["POTATO_CACHE"] = str(out.parent / "cache")
    fields = ["--state", "follower/joint_states/position", "--action", "leader/joint_states/position"]
    options = ["--cameras", "top,wrist", *fields, "--fps", str(_FPS), "--for", "lerobot", "--out", str(out)]
    command = [sys.executable, "-m", "potato_core", "export", str(take), *options]
    # The peer is installed compiled.
    measure.run([*command, "--dry-run"], env | {"POTATO_CACHE": str(out.parent / "unused")})
    return measure.run(command, env)


def require_same(ours: Path, theirs: Path) -> None:
    """The same joints in every frame, and the same images within the codec's loss."""
    episode, other = potato.open(ours)[0], potato.open(theirs)[0]
    table = pq.read_table(next(theirs.glob("data/*/*.parquet")))
    features = json.loads((theirs / "meta/info.json").read_text())["features"]
    agrees = episode.num_frames == other.num_frames
    for name in ("observation.state", "action"):
        columns = [at for at, label in enumerate(features[name]["names"]) if "position" in label]
        agrees = agrees and np.array_equal(np.array(table[name].to_pylist())[:, columns], episode.signals[name][:])
    for camera in ("top", "wrist") if agrees else ():
        [theirs_of_camera] = (stream for name, stream in other.streams.items() if camera in name)
        agrees &= np.abs(episode.streams[camera][::50].astype(int) - theirs_of_camera[::50]).mean() < 5
    if not agrees:
        raise SystemExit(f"{ours} and {theirs} differ.")


def rows(peer: measure.Run, short: measure.Run, long: measure.Run) -> list[report.Row]:
    slower, larger = long.cpu_seconds / short.cpu_seconds, long.tree_mib / short.tree_mib
    time, memory = f"{long.cpu_seconds:.0f} s ({slower:.1f}x)", f"{long.tree_mib:.0f} MiB ({larger:.2f}x)"
    name = "rosbag-resurrector"
    return [
        report.speedup("teleop to LeRobot v3, CPU time", name, peer.cpu_seconds, short.cpu_seconds, _SPEEDUP),
        report.memory("Its peak memory", name, peer.tree_mib, short.tree_mib, _MAX_MIB),
        report.Row("CPU time, ten times as long", "", time, f"{_TIME_GROWTH}x", slower <= _TIME_GROWTH),
        report.Row("Peak memory, ten times as long", "", memory, f"{_MEMORY_GROWTH}x", larger <= _MEMORY_GROWTH),
    ]


def main() -> int:
    argparse.ArgumentParser(prog="python -m benchmarks.teleop", description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch, take = Path(folder), workload(_SECONDS)
        peer, short = run_peer(take, scratch / "theirs"), run_potato(take, scratch / "ours")
        require_same(scratch / "ours", scratch / "theirs")
        found = rows(peer, short, run_potato(workload(10 * _SECONDS), scratch / "long"))
    print(report.table(found))
    return 0 if all(row.met for row in found) else 1


if __name__ == "__main__":
    sys.exit(main())
