"""The CPU time of one ranged read, through Potato and through the store's library: `python -m benchmarks.ranges`.

It is the reason why Potato sends S3's reads itself, and leaves those of GCS to gcsfs. Needs SeaweedFS's `weed` on PATH.
"""

import random
import statistics
import time
from collections.abc import Callable

import fsspec

from potato_core.storage import Source
from tests.support import stores

_FILE_BYTES, _RANGE_BYTES, _RANGES, _TURNS = 4 << 20, 64 << 10, 200, 5


def main() -> None:
    print("| Store | Library, CPU ms a range | Potato | Ratio |\n|---|---|---|---|")
    for name, server in (("S3", stores.seaweedfs), ("GCS", stores.gcs_emulator)):
        with server() as remote:
            theirs, ours = _compare(remote)
        print(f"| {name} | {theirs:.2f} | {ours:.2f} | {theirs / ours:.1f}x |")


def _compare(remote: stores.Remote) -> tuple[float, float]:
    content = random.Random(0).randbytes(_FILE_BYTES)
    remote.put("ranges", content)
    filesystem, path = fsspec.url_to_fs(remote.url("ranges"), **remote.options)
    file = Source(remote.url("ranges"), remote.options)
    sides = (lambda start, stop: filesystem.cat_file(path, start=start, end=stop), file.read_range)
    # The first turn connects, and is not counted.
    turns = [[_cpu_ms(read, content) for read in sides] for _ in range(_TURNS + 1)][1:]
    theirs, ours = map(statistics.median, zip(*turns, strict=True))
    return theirs, ours


def _cpu_ms(read: Callable[[int, int], bytes], content: bytes) -> float:
    starts = random.Random(1).sample(range(_RANGE_BYTES, _FILE_BYTES - _RANGE_BYTES), _RANGES)
    began = time.process_time()
    for start in starts:
        if read(start, start + _RANGE_BYTES) != content[start : start + _RANGE_BYTES]:
            raise SystemExit(f"The bytes from {start} on are wrong.")
    return (time.process_time() - began) / _RANGES * 1000


if __name__ == "__main__":
    main()
