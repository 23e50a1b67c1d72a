"""The export's bar while a part is still being written."""

import queue

from potato_core.ops.export.progress import PartProgress
from potato_core.plugins import progress


def test_what_a_writer_reports_as_pictures_advances_the_bar_by_frames():
    part, steps = PartProgress([10], cameras=2), queue.SimpleQueue()
    with part.counting(0):
        with progress("Encoding", 20, "pictures") as advance:
            advance(6)
        with progress("Copying", 100, "bytes") as advance:
            advance(100)
    with part.showing(steps.put):
        assert steps.get(timeout=60) == 3
    part.finish(0, steps.put)
    assert steps.get_nowait() == 7
