"""One epoch of Potato's and nothing else, for a profiler."""

import time
from typing import Any

import protocol

import potato_core as potato


def epoch(loader: Any) -> None:
    for _ in loader:
        pass


def main() -> None:
    url, settings = protocol.arguments()
    loader = potato.open(url).numpy(horizon=protocol.HORIZON, **settings["options"])
    used = time.process_time()
    epoch(loader)
    protocol.answer(cpu_seconds=time.process_time() - used)


if __name__ == "__main__":
    main()
