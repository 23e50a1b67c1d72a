"""Random sources, views, routes and merges. Each value must stay with its component's name and with its episode."""

import tempfile
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import potato_core as potato
from potato_core import Episode, Signal
from tests.agreement.making import OFFSETS, values, write_items
from tests.support.recordings import WRITERS

TASKS = ("fold", "pick", "wave")
VIEWS = {
    "reversed": lambda ds: ds[::-1],
    "every other": lambda ds: ds[::2],
    "twice": lambda ds: ds.concatenate(ds),
    "trimmed": lambda ds: ds.trim(1),
    "cast": lambda ds: ds.cast({action_of(ds): "float64"}),
    "reordered": lambda ds: ds.with_components({action_of(ds): ["z", "x", "y"]}),
    "renamed and back": lambda ds: ds.rename({action_of(ds): "command"}).rename({"command": action_of(ds)}),
}
orders = st.permutations("xyz")
views = st.lists(st.sampled_from(sorted(VIEWS)), max_size=2)
sources = st.lists(
    st.tuples(st.lists(orders, min_size=1, max_size=3), st.sampled_from(WRITERS), views), min_size=1, max_size=3
)


def action_of(dataset):
    return next(info.name for info in dataset.schema.signals if info.role == "action")


def take(number, names):
    action = Signal("action", values(number, names, frames=9), names=names, role="action")
    return Episode(f"take_{number}", fps=10, signals=[action], instruction=TASKS[number % 3], metadata={"take": number})


def viewed(dataset, names):
    for name in names:
        dataset = VIEWS[name](dataset)
    return dataset


def takes_of(dataset):
    """Checks each episode against itself, and every way of pooling them against the episodes."""
    name, takes, tasks = action_of(dataset), [], []
    order = dataset[0].signals[name].names
    rows = []
    for episode in dataset:
        signal, number = episode.signals[name], episode.metadata["take"]
        frames = signal[:] - 1000 * number - [OFFSETS[component] for component in signal.names]
        np.testing.assert_array_equal(frames.T, [np.arange(9 - len(signal), 9)] * 3)
        assert episode.instruction == TASKS[number % 3]
        rows.append(signal[:][:, [signal.names.index(component) for component in order]])
        takes.append(number)
        tasks += [episode.instruction] * len(signal)
    rows = np.concatenate(rows)
    np.testing.assert_array_equal(np.concatenate(dataset.column(name)), rows)
    loader = dataset.numpy(signals=[name], shuffle=False, batch_size=len(rows), num_workers=0)
    (batch,) = loader
    np.testing.assert_array_equal(batch[name], rows)
    assert [loader.tasks[number] for number in batch["task"]] == tasks
    figures = potato.stats(dataset, workers=1)[name]
    np.testing.assert_allclose(figures.true["mean"], rows.mean(0))
    assert figures.dimensions == order
    return takes


@settings(max_examples=16)
@given(sources, st.sampled_from(["concatenate", "items", "merge"]), views, st.sampled_from(WRITERS))
def test_values_stay_with_their_names_and_episodes(sources, route, later_views, writer):
    with tempfile.TemporaryDirectory() as folder:
        root, parts = Path(folder), []
        for number, (names, stored_as, own_views) in enumerate(sources):
            episodes = [take(10 * number + place, order) for place, order in enumerate(names)]
            # The rows of an items file cannot be renamed, so all its sources must call the action alike.
            stored_as = "manifest" if route == "items" and stored_as == "hdf5" else stored_as
            potato.export(
                potato.from_episodes(episodes), root / f"{number}", stored_as, workers=1, consumer_check=False
            )
            part = potato.open(root / f"{number}")
            part = part.rename({"actions": "action"}) if stored_as == "hdf5" else part
            parts.append(part if route == "items" else viewed(part, own_views))
        expected = [number for part in parts for number in takes_of(part)]

        if route == "items":
            rows = [(part.url, key) for part in parts for key in part.episode_ids]
            joined = potato.open_items(write_items(root / "items.jsonl", rows))
        elif route == "merge":
            potato.merge(
                parts, root / "merged", writer, on_plan=lambda plan: None, common=True, workers=1, consumer_check=False
            )
            joined = potato.open(root / "merged")
        else:
            joined = parts[0].concatenate(*parts[1:])
        assert takes_of(joined) == expected

        joined = viewed(joined, later_views)
        potato.export(
            joined, root / "out", writer, common=True, workers=1, consumer_check=False, on_plan=lambda plan: None
        )
        assert takes_of(potato.open(root / "out")) == takes_of(joined)
