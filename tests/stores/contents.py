import numpy as np


def contents(episodes):
    """All that episodes hold, as values that compare with `==`."""
    return [
        {
            "header": (episode.episode_id, episode.num_frames, episode.fps, episode.instruction),
            "timestamps": _plain(episode.timestamps),
            **{name: _plain(field[:]) for name, field in (*episode.signals.items(), *episode.streams.items())},
        }
        for episode in episodes
    ]


def _plain(values):
    array = np.asarray(values)
    return str(array.dtype), array.shape, array.tobytes() if array.dtype.kind in "biuf" else array.tolist()
