"""Small datasets whose every value says where it came from, and a slow, plain way to work out a sample."""

import threading

import numpy as np

import potato_core as potato
from potato_core.model.frames import Frames


def episode(number, length, *, width=2, fps=10, cameras=("top",), side=4, **changes):
    steps = 1000.0 * number + np.arange(length)
    action = (steps[:, None] + np.arange(width) / 8).astype(np.float32)
    images = np.zeros((length, side, side, 3), np.uint8)
    images[..., 0], images[..., 1] = number % 256, (np.arange(length) % 256)[:, None, None]
    arguments = {
        "signals": {"action": action, "state": -action.astype(np.float64), "reward": steps},
        "streams": dict.fromkeys(cameras, images),
        "instruction": f"task {number % 3}",
    }
    return potato.Episode(str(number), fps=fps, **arguments | changes)


def dataset(lengths=(7, 1, 12, 5, 9), first=0, **options):
    return potato.from_episodes([episode(first + number, length, **options) for number, length in enumerate(lengths)])


class WatchedFrames(Frames):
    """Images in groups of `group`, which note what is asked of them and fail at `bad`."""

    frame_shape, dtype = (4, 4, 3), np.dtype(np.uint8)

    def __init__(self, number, length, log, group=1, bad=(), error=potato.CorruptDataError):
        self.number, self.length, self.log, self.group, self.bad, self.error = number, length, log, group, bad, error

    def __len__(self):
        return self.length

    def group_starts(self):
        return np.arange(0, self.length, self.group)

    def read_frame(self, index):
        if index in self.bad:
            raise self.error(f"frame {index} is bad.")
        return np.broadcast_to(np.array([self.number, index, 0], np.uint8), self.frame_shape).copy()

    def read_into(self, indices, out):
        self.log.append((self.number, indices.tolist()))
        super().read_into(indices, out)


def watched(lengths, log, group=1, bad=None, **options):
    frames = [
        WatchedFrames(n, length, log, group, (bad or {}).get(n, ()), **options) for n, length in enumerate(lengths)
    ]
    return potato.from_episodes([episode(one.number, len(one), streams={"top": one}) for one in frames])


def identities(batches, keys=("episode", "frame")):
    return [sample for batch in batches for sample in zip(*(batch[key].tolist() for key in keys), strict=True)]


def every_frame(ds):
    return [(position, frame) for position, one in enumerate(ds) for frame in range(one.num_frames)]


def assert_same_batches(found, expected):
    assert len(found) == len(expected)
    for one, other in zip(found, expected, strict=True):
        assert one.keys() == other.keys()
        for key in one:
            np.testing.assert_array_equal(one[key], other[key], strict=True)


def assert_matches_direct_reads(ds, batches, tasks, windows):
    """`windows` maps each key to check to its offsets and its padding's key, or to None."""
    episodes = list(ds)
    values = [
        {key: (one.signals if key in one.signals else one.streams)[key][:] for key in windows} for one in episodes
    ]
    for batch in batches:
        for place, (position, frame) in enumerate(identities([batch])):
            last = episodes[position].num_frames - 1
            assert tasks[batch["task"][place]] == episodes[position].instructions[frame]
            for key, window in windows.items():
                shown = frame if window is None else [min(max(frame + step, 0), last) for step in window[0]]
                expected = values[position][key][shown]
                assert batch[key].dtype == expected.dtype
                assert np.array_equal(batch[key][place], expected), (key, position, frame)
                if window is not None:
                    assert batch[window[1]][place].tolist() == [not 0 <= frame + step <= last for step in window[0]]


def loader_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith(("potato-worker", "potato-reader"))]
