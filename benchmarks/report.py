"""Set results against their targets, and print them as a Markdown table."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    job: str
    peer: str
    potato: str
    target: str
    met: bool


def speedup(job: str, peer: str, peer_seconds: float, potato_seconds: float, at_least: float) -> Row:
    ratio = peer_seconds / potato_seconds
    return Row(
        job,
        peer=f"{peer} {peer_seconds:.2f} s",
        potato=f"{potato_seconds:.3f} s ({ratio:.1f}x)",
        target=f"{at_least:g}x",
        met=ratio >= at_least,
    )


def memory(job: str, peer: str, peer_mib: float, potato_mib: float, at_most_mib: float) -> Row:
    return Row(
        job,
        peer=f"{peer} {peer_mib:.0f} MiB",
        potato=f"{potato_mib:.0f} MiB",
        target=f"{at_most_mib:g} MiB",
        met=potato_mib <= at_most_mib,
    )


def table(rows: Sequence[Row]) -> str:
    lines = [["Job", "Peer", "Potato", "Target", "Result"]]
    lines += [[row.job, row.peer, row.potato, row.target, "met" if row.met else "MISSED"] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
