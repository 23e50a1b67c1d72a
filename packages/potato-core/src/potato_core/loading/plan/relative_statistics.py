"""Statistics over action chunks, which differ from those of the stored column once actions are relative."""

from collections.abc import Iterator, Sequence

import numpy as np

from potato_core.model.indexing import Array
from potato_core.model.reader import Reader
from potato_core.statistics.columns import BLOCK_VALUES
from potato_core.statistics.exact import describe
from potato_core.statistics.quantiles import Statistics

_EPISODES_AT_ONCE = 64


def action_chunks(actions: Array, offsets: Sequence[int]) -> Iterator[tuple[slice, Array]]:
    """Runs of one episode's frames, each with its chunks. Rows beyond the episode repeat its edge, as in a batch.

    >>> [chunks.tolist() for _, chunks in action_chunks(np.array([5, 6, 7]), (0, 1))]
    [[[5.0, 6.0], [6.0, 7.0], [7.0, 7.0]]]
    """
    step = max(1, BLOCK_VALUES // max(1, len(offsets) * actions[:1].size))
    for start in range(0, len(actions), step):
        frames = slice(start, min(start + step, len(actions)))
        rows = np.arange(frames.start, frames.stop)[:, None] + np.asarray(offsets)
        yield frames, actions.take(rows, axis=0, mode="clip").astype(np.float64)


def chunk_statistics(
    reader: Reader, action: str, horizon: int, state: str | None = None, relative: Sequence[int] = ()
) -> Statistics:
    """Exact figures over all the rows of every frame's chunk, after `state[i]` is taken from each `relative` component.

    This is plain subtraction at equal positions, which is what a trainer's own delta transform does.
    """
    places = list(relative)

    def read() -> Iterator[dict[str, Array]]:
        for first in range(0, len(reader), _EPISODES_AT_ONCE):
            positions = range(first, min(first + _EPISODES_AT_ONCE, len(reader)))
            actions = reader.column(action, positions)
            states = reader.column(state, positions) if state is not None and places else None
            for number, values in enumerate(actions):
                for frames, chunks in action_chunks(values, range(horizon)):
                    chunks = chunks.reshape(len(chunks), horizon, -1)
                    if states is not None:
                        chunks[..., places] -= states[number][frames].reshape(len(chunks), 1, -1)[..., places]
                    yield {action: chunks.reshape(len(chunks) * horizon, -1)}

    return describe(read)[action]
