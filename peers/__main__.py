"""Build peer environments ahead of their first use: `python -m peers [--check] [NAME...]`."""

import argparse
import tempfile
import time
from pathlib import Path

import peers


def check(name: str) -> None:
    """Have the peer write a tiny dataset and read it back, which also proves its system libraries."""
    script = Path(__file__).parent / "smoke" / f"{name.partition('-')[0]}_round_trip.py"
    with tempfile.TemporaryDirectory() as scratch:
        peers.run(name, script, scratch)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m peers", description="Build the peers' environments.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(peers.NAMES)} (default: all)")
    parser.add_argument("--check", action="store_true", help="also write and read a tiny dataset with each")
    arguments = parser.parse_args()
    for name in arguments.names or peers.NAMES:
        started = time.monotonic()
        try:
            interpreter = peers.python(name)
            if arguments.check:
                check(name)
        except peers.PeerError as error:
            parser.exit(1, f"{error}\n")
        print(f"{name}: {interpreter} ({time.monotonic() - started:.0f} s)")


if __name__ == "__main__":
    main()
