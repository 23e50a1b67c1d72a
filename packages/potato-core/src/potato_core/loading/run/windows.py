"""The frames around each sample: its history and its action chunk."""

import numpy as np

from potato_core.loading.run.recycler import ArrayRecycler
from potato_core.model.indexing import Array, Indices

# For fewer samples, sorting out the blocks takes longer than it saves.
_MIN_SAMPLES_FOR_BLOCKS = 256


def window(frames: Indices, last_frames: Indices, offsets: tuple[int, ...]) -> tuple[Indices, Array]:
    """The frames that each sample's window shows, and where they only repeat the edge of the episode.

    >>> shown, is_pad = window(np.array([0, 3]), np.array([4, 4]), (-1, 0, 2))
    >>> shown.tolist(), is_pad.tolist()
    ([[0, 0, 2], [2, 3, 4]], [[True, False, False], [False, False, True]])
    """
    wanted = frames[:, None] + np.array(offsets)
    shown = np.minimum(np.maximum(wanted, 0), last_frames[:, None])
    return shown, shown != wanted


class SignalWindows:
    """Some samples' windows in a shuffle buffer's tables, where frame `f` of sample `i` is row `origins[i] + f`.

    A window of adjacent rows is copied as one block, which is three times as fast as row by row.
    """

    def __init__(self, origins: Indices, frames: Indices, last_frames: Indices, offsets: tuple[int, ...]) -> None:
        #: Each sample's first row, or None if no window is a block, and the samples whose windows are not.
        self._starts: Indices | None = None
        self._others: Indices | slice = slice(None)
        if len(frames) >= _MIN_SAMPLES_FOR_BLOCKS and offsets == tuple(range(offsets[0], offsets[0] + len(offsets))):
            is_block = (frames + offsets[0] >= 0) & (frames + offsets[-1] <= last_frames)
            if is_block.any():
                self._starts = np.where(is_block, origins + frames + offsets[0], 0)
                self._others = np.flatnonzero(~is_block)
        self.is_pad = np.zeros((len(frames), len(offsets)), bool)
        shown, self.is_pad[self._others] = window(frames[self._others], last_frames[self._others], offsets)
        self._other_rows = shown + origins[self._others, None]

    def take(self, table: Array, recycler: ArrayRecycler | None) -> Array:
        others = table.take(self._other_rows, axis=0)
        if self._starts is None:
            return others
        shape = others.shape[1:]
        if not table.size:
            return np.empty((len(self._starts), *shape), table.dtype)
        # Element `r` of this view is the whole window that starts at row `r`.
        length, step = shape[0], table[:1].nbytes
        blocks = np.ndarray(len(table) - length + 1, (np.void, length * step), table, 0, (step,))
        windows = blocks[self._starts].view(table.dtype).reshape(-1, *shape)
        windows[self._others] = others
        if recycler is None:
            return windows
        # Indexing cannot write into a given array. Freeing its own at once still saves the next round its page faults.
        out = recycler.array(windows.shape, table.dtype, len(windows))
        out[...] = windows
        return out
