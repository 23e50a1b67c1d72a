"""The small dataset that a plugin's tests write in its format."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from potato_core.model.indexing import Array

_LENGTHS = (5, 3, 6)
_INSTRUCTIONS = ("fold the towel", "pour the café", "fold the towel")


@dataclass(frozen=True, eq=False)
class SampleEpisode:
    """`action` is `(T, 3)` float32, `state` is `(T, 4)` float64, and `pictures` is `(T, 48, 64, 3)` uint8 RGB."""

    action: Array
    state: Array
    pictures: Array
    instruction: str

    def __len__(self) -> int:
        return len(self.action)


@dataclass(frozen=True, eq=False)
class Sample:
    """Episodes of different lengths, in which no two rows or images are alike.

    `action`, `state` and `pictures` run over all frames, one episode after another.
    """

    episodes: tuple[SampleEpisode, ...]
    fps: int

    @property
    def lengths(self) -> list[int]:
        return [len(episode) for episode in self.episodes]

    @property
    def action(self) -> Array:
        return np.concatenate([episode.action for episode in self.episodes])

    @property
    def state(self) -> Array:
        return np.concatenate([episode.state for episode in self.episodes])

    @property
    def pictures(self) -> Array:
        return np.concatenate([episode.pictures for episode in self.episodes])


def make_sample(one_episode: bool) -> Sample:
    total = sum(_LENGTHS)
    # Sevenths have no exact binary form, so a cast to a narrower dtype or any rounding changes them.
    action = (np.arange(1, total * 3 + 1).reshape(total, 3) / 7).astype(np.float32)
    state = np.arange(1, total * 4 + 1).reshape(total, 4) / -7
    # Smooth enough for a lossy codec, which still cannot hide a wrong frame, a flip or swapped channels.
    pictures = np.empty((total, 48, 64, 3), np.uint8)
    pictures[..., 0] = 20 + 16 * np.arange(total)[:, None, None]
    pictures[..., 1] = 60 + 2 * np.arange(64)
    pictures[..., 2] = 40 + 2 * np.arange(48)[:, None]
    episodes = tuple(
        SampleEpisode(action[start:stop], state[start:stop], pictures[start:stop], instruction)
        for (start, stop), instruction in zip(pairwise([0, *accumulate(_LENGTHS)]), _INSTRUCTIONS, strict=True)
    )
    return Sample(episodes[:1] if one_episode else episodes, fps=25)
