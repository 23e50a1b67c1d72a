"""Progress while a part is still being written, since one long episode can take an hour."""

import mmap
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

from potato_core.model.runtime.progress import Advance, reporting_to

_POLL_SECONDS = 0.2


class PartProgress:
    """Counts the images that each part's writer reports, in memory that forked workers share with the driver.

    A worker that was not forked shares no memory, so its frames are shown only when its part is finished.
    """

    def __init__(self, frames: Sequence[int], cameras: int) -> None:
        self._frames = np.array(frames, np.int64)
        self._cameras = max(1, cameras)
        self._images = np.frombuffer(mmap.mmap(-1, 8 * (len(frames) + 1)), np.int64, len(frames))
        self._shown = 0
        self._lock = threading.Lock()

    def counting(self, part: int) -> AbstractContextManager[None]:
        def count(amount: int) -> None:
            self._images[part : part + 1] += amount

        return reporting_to(lambda description, total, unit: nullcontext(count if unit == "pictures" else _ignore))

    def finish(self, part: int, advance: Advance) -> None:
        self._images[part] = self._frames[part] * self._cameras
        self._show(advance)

    @contextmanager
    def showing(self, advance: Advance) -> Iterator[None]:
        """Advance the bar from a thread. This is safe with fork, since it draws only after a worker has reported."""
        ended = threading.Event()

        def poll() -> None:
            while not ended.wait(_POLL_SECONDS):
                self._show(advance)

        thread = threading.Thread(target=poll, name="export progress", daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _show(self, advance: Advance) -> None:
        with self._lock:
            done = int(np.minimum(self._images // self._cameras, self._frames).sum())
            if done > self._shown:
                advance(done - self._shown)
                self._shown = done

    def __reduce__(self) -> tuple[Any, ...]:
        return PartProgress, ((), self._cameras)


def _ignore(amount: int) -> None:
    pass
