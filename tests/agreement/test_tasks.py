"""One instruction has one number."""

import numpy as np
import pytest

import potato_core as potato
from potato_core import Episode
from potato_core.plugins import Reader
from tests.agreement.making import loaded, values, write_items
from tests.support.recordings import WRITERS


def dataset(*texts, **splits):
    """An episode for each text, or for each list of four."""
    episodes = [
        Episode(f"{take}", fps=10, signals={"action": values(take, "xy")}, instructions=np.resize(text, 4).tolist())
        for take, text in enumerate(texts)
    ]
    return potato.from_episodes(episodes, splits=splits)


def numbers(source):
    samples = source.samples()
    assert source.numpy().tasks == samples.tasks
    return {samples.tasks[number]: number for number in samples.batch(slice(None))["task"].tolist()}


@pytest.mark.parametrize("writer", WRITERS)
def test_every_view_of_a_dataset_numbers_its_tasks_alike(writer, tmp_path):
    source = dataset(["reach", "fold", "fold", "fold"], "pick", "wave", "pick", train=[0, 2, 3], valid=[1])
    potato.export(source, tmp_path / "out", writer, workers=1)
    ds = potato.open(tmp_path / "out")
    whole = numbers(ds.split("all"))
    assert whole == {"reach": 0, "fold": 1, "pick": 2, "wave": 3}
    views = [ds, ds.split("train"), ds.split("valid"), ds[::-1], ds[2:], ds.trim(1), ds[3:].concatenate(ds[:1])]
    views += [ds.with_task("wave"), ds.with_task({"reach": "fold"}), potato.mix([ds[2:], ds[:1]])]
    for view in views:
        assert numbers(view).items() <= whole.items()
    reworded = ds.with_task({"pick": "lift"})
    assert (numbers(reworded[3:]), numbers(reworded[2:3])) == ({"lift": 2}, {"wave": 3})


def test_mixes_of_training_and_of_validation_splits_agree():
    sources = [dataset("a", "b", train=[0], val=[1]), dataset("c", "d", train=[0], val=[1])]
    assert numbers(potato.mix([one.split("train") for one in sources])) == {"a": 0, "c": 2}
    assert numbers(potato.mix([one.split("val") for one in sources])) == {"b": 1, "d": 3}


def test_a_slice_at_the_start_does_not_list_a_whole_large_dataset():
    class Large(Reader):
        last = 0

        def __len__(self):
            return 1_000_000

        def episode_ids(self):
            return range(len(self))

        def episode(self, position):
            self.last = max(self.last, position)
            return Episode(f"{position}", fps=10, signals={"action": [[0.0]]}, instruction=f"task {position}")

    reader = Large()
    assert numbers(potato.Dataset(reader)[5:7]) == {"task 5": 5, "task 6": 6}
    assert reader.last < 2000


def test_task_index_is_one_numbering_after_datasets_are_joined(tmp_path):
    for name, texts in {"first": ["fold"], "second": ["pick", "fold"]}.items():
        potato.export(dataset(*texts), tmp_path / name, "lerobot", workers=1)
    both = potato.open(tmp_path / "first").concatenate(potato.open(tmp_path / "second"))
    rows = [(tmp_path / "first", 0), (tmp_path / "second", 0), (tmp_path / "second", 1)]
    potato.export(both, tmp_path / "out.h5", "hdf5", workers=1)
    for joined in (
        both,
        potato.open_items(write_items(tmp_path / "items.jsonl", rows)),
        potato.open(tmp_path / "out.h5"),
    ):
        assert loaded(joined, "task_index", signals=["task_index"])[::4].tolist() == [0, 1, 0]


def test_task_index_follows_instructions_that_are_made_one(tmp_path):
    potato.export(dataset("fold", "pick", "wave"), tmp_path / "out", "lerobot", workers=1)
    ds = potato.open(tmp_path / "out")
    for task, expected in [({"fold": "wave"}, [2, 1, 2]), ({"fold": "tidy"}, [0, 1, 2]), ("tidy", [0, 0, 0])]:
        assert [column[0] for column in ds.with_task(task).column("task_index")] == expected
        assert loaded(ds.with_task(task), "task")[::4].tolist() == expected
