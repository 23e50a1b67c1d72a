"""The datasets that the benchmarks run on, each written from a seed by its format's own writer.

| Name   | Format     | Content                                                         |
|--------|------------|-----------------------------------------------------------------|
| arm    | LeRobot v3 | 12 episodes x 200 frames, two 640x480 AV1 cameras, 6 joints     |
| wide   | LeRobot v3 | 2,000 episodes x 100 frames, 14 joints, no cameras              |
| bridge | RLDS       | 400 episodes x 40 steps, two 256x256 JPEG cameras, 8 shards     |
| lift   | robomimic  | 200 demos x 50 steps, two raw unchunked 84x84 cameras; one file |
| aloha  | ALOHA      | 4 files x 200 steps, two raw 640x480 cameras, a chunk per frame |

`real-av1` (640x480, a keyframe every 2 frames) and `real-h264` (640x360, one every 250) are LeRobot v3, with one camera
of real footage from `POTATO_CORPUS`. Without it they hold generated footage, encoded in the same way.
"""

from benchmarks.workloads._building import NAMES, path
from benchmarks.workloads._real import has_corpus

__all__ = ["NAMES", "has_corpus", "path"]
