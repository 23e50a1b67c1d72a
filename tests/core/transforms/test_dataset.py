import numpy as np
import pytest

import potato_core as potato
from potato_core import Episode, Signal
from potato_core.model.reader import Reader
from potato_core.model.schema import Schema, SignalInfo, StreamInfo, Summary
from potato_core.transforms.fields.relabel import Relabelled
from tests.support.view_contract import checked


def test_brackets_go_by_position_and_episode_by_key(arm):
    assert [arm[0].episode_id, arm[-2].episode_id, arm.episode(0).episode_id] == ["demo_2", "demo_10", "demo_0"]
    assert checked(arm[::-1]).episode_ids == ["demo_0", "demo_10", "demo_2"]
    assert arm[np.array([False, True, False])].episode_ids == ["demo_10"]
    assert arm.filter(lambda episode: episode.num_frames < 10).episode_ids == ["demo_10", "demo_0"]
    assert [len(values) for values in arm.column("grip")] == [12, 7, 9]
    assert arm.metadata == {"robot": "arm", "day": 1, "fps_is_assumed": False, "fps_source": "given"}
    with pytest.raises(TypeError, match="use episode"):
        arm["demo_2"]
    with pytest.raises(potato.PositionError, match="length 3"):
        arm.select([0, 3])


def test_a_selection_renumbers_splits_and_keeps_an_empty_usable_mask(arm):
    assert arm.select([2, 1]).splits == {"train": [0], "usable": [1]}
    assert arm.split("train").splits == {"train": [0, 1], "usable": []}
    assert (arm[:0].fps, arm[:0].column("action")) == (None, [])
    with pytest.raises(potato.SplitNotFoundError, match="train, usable"):
        arm.split("test")


def test_ids_stay_unique_however_often_episodes_repeat(arm):
    view = checked(arm.select([0, 0]).select([0, 0, 1]))
    assert view.episode_ids == ["demo_2", "demo_2#3", "demo_2#2"]
    assert view.reader.origin(1).episode_id == "demo_2"


def test_selection_by_key_and_by_task(arm):
    assert arm.select_episodes([0, "demo_2", "010"]).episode_ids == ["demo_0", "demo_2", "demo_10"]
    assert arm.concatenate(arm[:1]).select_episodes("demo_10").episode_ids == ["0/demo_10"]
    with pytest.raises(potato.EpisodeNotFoundError, match="0/demo_2, 1/demo_2"):
        arm.concatenate(arm).select_episodes(2)
    with pytest.raises(potato.EpisodeNotFoundError, match="no episode '1'"):
        arm.select_episodes([1])
    tasks = potato.from_episodes(Episode(text, fps=1, instruction=text) for text in ("fold", "Fold it", "wipe"))
    assert tasks.select_task("fold").episode_ids == ["fold"]
    assert tasks.select_task("FOLD").episode_ids == ["fold", "Fold it"]
    with pytest.raises(potato.EpisodeNotFoundError, match="'wipe'"):
        tasks.select_task("stack")


def test_concatenation(arm):
    other = potato.from_episodes([arm[1]], splits={"val": [0]}, metadata={"robot": "arm", "day": 2})
    view = checked(arm[:0].concatenate(arm, other, arm))
    assert view.episode_ids[2:5] == ["1/demo_0", "2/demo_10", "3/demo_2"]
    assert view.splits == {"usable": [1, 3, 5], "train": [0, 2, 4, 6], "val": [3]}
    assert (view.metadata["robot"], view.metadata["by_source"]) == ("arm", {"day": [1, 1, 2, 1]})
    assert view.reader.origin(3).episode_id == "demo_10"
    assert [len(values) for values in checked(view.select([6, 0, 3, 4])).column("action")] == [9, 12, 7, 12]


def test_concatenation_says_which_sources_lack_an_attribute(arm):
    other = potato.from_episodes([arm[1]], metadata={"robot": "arm", "day": 1, "order": "bgr"})
    metadata = arm.concatenate(other).metadata
    assert (metadata["order"], metadata["by_source"]) == ("bgr", {"order": [None, "bgr"]})


def test_relabelling_changes_no_value(arm):
    view = checked(potato.Dataset(Relabelled(arm.reader, 50, {"grip": "reward"}, {"range": "mm"})))
    assert (view.fps, view[0].signals["grip"].role, view[0].streams["range"].unit) == (50, "reward", "mm")
    np.testing.assert_array_equal(view[0].streams["range"], arm[0].streams["range"])
    with pytest.raises(potato.OptionError, match="not a role"):
        Relabelled(arm.reader, None, {"grip": "prize"}, {})


def test_from_episodes_refuses_strays_repeats_and_bad_splits(arm):
    with pytest.raises(potato.OptionError, match="given a dict"):
        potato.from_episodes([{}])
    with pytest.raises(potato.OptionError, match="repeat: demo_2"):
        potato.from_episodes([arm[0], arm[0]])
    with pytest.raises(potato.PositionError):
        potato.from_episodes([arm[0]], splits={"train": [1]})


def test_views_that_differ_say_so_in_their_change(arm):
    views = [
        *(arm[:2], arm[1:], arm.trim(1), arm.trim(2), arm.trim_idle(), arm.trim_idle(margin=1)),
        *(arm.resample(30), arm.resample(30, {"grip": "sum"}), arm.flip("top"), arm.flip("top", "both")),
        *(arm.with_action("qpos:next", name="a"), arm.with_action("qpos:delta", name="a")),
        *(arm.keep(cameras=[]), arm.keep(signals=[]), arm.resize((2, 3)), arm.resize({"top": (2, 3)})),
    ]
    assert len({str(view.reader.change()) for view in views}) == len(views)


class Huge(Reader):
    """Answers from metadata, and counts the episodes that it has to open."""

    opened = 0

    def __len__(self):
        return 100_000

    def episode(self, position):
        self.opened += 1
        return Episode(str(position), fps=10, signals=[Signal("qpos", np.zeros((4, 2)), role="state")])

    def episode_ids(self):
        return list(map(str, range(len(self))))

    def rate(self):
        return potato.model.reader.Rate(10, "stated")

    def schema(self):
        return Schema((SignalInfo("qpos", (2,), "float64", "state"),), (StreamInfo("top", (4, 4, 3), "uint8"),))

    def summaries(self, positions, scan):
        return (Summary(4, "wave") for _ in positions)

    def column(self, name, positions):
        return [np.zeros((4, 2))] * len(positions)


def test_a_stack_of_views_opens_no_episode_of_a_huge_dataset():
    reader = Huge()
    view = potato.Dataset(reader).with_action("joints/position").rename({"top": "front"}).keep(cameras="front")
    view = view.resize((2, 2)).flip("front").with_task("greet").cast({"action": "float32"}).trim(0, -1).drop("qpos")
    view = view.concatenate(view)
    assert list(view.reader.summaries([0, 199_999], True)) == [Summary(3, "greet")] * 2
    assert view.reader.column("action", [150_000])[0].shape == (3, 2)
    assert (view.fps, view.schema.streams[0].frame_shape, reader.opened) == (10, (2, 2, 3), 0)


def test_a_misspelt_name_does_not_visit_every_episode():
    reader = Huge()
    with pytest.raises(potato.FieldNotFoundError, match="qvel"):
        potato.Dataset(reader).keep("qvel")
    assert reader.opened == 1000
