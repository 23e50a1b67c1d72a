"""The loader's work grows in proportion to the number of signals."""

import cProfile

import h5py
import numpy as np
import pytest

import potato_core as potato
from tests.loading.making import identities

FRAMES = 3


def values(episode, signal):
    return (1000.0 * signal + 10 * episode + np.arange(FRAMES))[:, None]


def in_memory(count, _):
    signals = [{f"obs/s{signal}": values(episode, signal) for signal in range(count)} for episode in range(2)]
    return potato.from_episodes(
        [potato.Episode(str(number), signals=one, fps=10) for number, one in enumerate(signals)]
    )


def in_hdf5(count, folder):
    with h5py.File(folder / f"{count}.h5", "w") as file:
        for episode in range(2):
            file[f"data/demo_{episode}/actions"] = values(episode, 0)
            for signal in range(count):
                file[f"data/demo_{episode}/obs/s{signal}"] = values(episode, signal)
    return potato.open(folder / f"{count}.h5", fps=10)


def calls_in_an_epoch(ds, count):
    names = [f"obs/s{signal}" for signal in range(count)]
    options = {"signals": names, "normalize": dict.fromkeys(names, "min_max"), "offsets": dict.fromkeys(names, (0,))}
    with cProfile.Profile() as profile:
        (batch,) = ds.numpy(**options, num_workers=0)
    expected = [(10 * episode + frame - 6) / 6 for episode, frame in identities([batch])]
    for name in names:
        np.testing.assert_allclose(batch[name].reshape(-1), expected, atol=1e-6)
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("make", [in_memory, in_hdf5])
def test_three_times_the_signals_take_about_three_times_the_calls(make, tmp_path):
    # The first epoch pays for the imports.
    _, few, many = (calls_in_an_epoch(make(count, tmp_path), count) for count in (2, 130, 390))
    assert many < 3.3 * few
