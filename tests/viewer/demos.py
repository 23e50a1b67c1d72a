"""A small dataset with planted faults."""

import numpy as np

import potato_core as potato
from tests.support.numbered_frames import numbered_frames

SPIKED, SPIKE_FRAME, SHORT = 3, 17, 7


def write_demos(root, count=12, ids="take_{}", has_camera=False):
    random, episodes = np.random.default_rng(0), []
    for number in range(count):
        length = 5 if number == SHORT else 40 + number % 12
        path = np.sin(np.linspace(0, 3, length)[:, None] * random.uniform(0.8, 1.2, 2)) + random.uniform(0, 0.2, 2)
        state = np.roll(path, 1, axis=0)
        state[0] = path[0]
        if number == SPIKED:
            state[SPIKE_FRAME, 0] += 50
        streams = {"top": numbered_frames(length, number)} if has_camera else {}
        fields = {"signals": {"state": state, "action": path}, "streams": streams}
        episodes.append(potato.Episode(ids.format(number), fps=10, instruction="wave", **fields))
    potato.export(potato.from_episodes(episodes), root, "manifest", workers=1)
    return root
