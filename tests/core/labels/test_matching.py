"""Labels, made as the viewer makes them, after their dataset has been moved, renumbered or written again."""

import json
import shutil

import numpy as np
import pytest

import potato_core as potato
from potato_core import Episode
from potato_core.labels.file import LabelFile
from potato_core.labels.label import Label, Phase
from potato_core.labels.view import rejections
from potato_viewer.labelling import Labelling
from tests.support.labelling import save_edit
from tests.support.numbered_frames import frame_number, numbered_frames
from tests.support.recordings import WRITERS

REJECT = Label(verdict="reject")


def take(number, length=6):
    values = 100.0 * number + np.arange(length)[:, None]
    return Episode(str(number), fps=10, signals={"action": values, "state": values / 2})


def write(path, episodes, format="hdf5", **options):
    episodes = [one.replace(episode_id=str(place)) for place, one in enumerate(episodes)]
    source = potato.from_episodes(episodes)
    potato.export(source, path, format, overwrite=True, workers=1, consumer_check=False, **options)
    return potato.open(path)


def label(dataset, file, by_position):
    labelling = Labelling(dataset, file, None)
    for position, said in by_position.items():
        save_edit(labelling, position, Label(), said)
    return labelling


def notes(dataset, file):
    return [episode.metadata.get("note") for episode in dataset.with_labels(file)]


def keys(file):
    return sorted(LabelFile(file).read())


def write_version_1(file, source, *rows):
    lines = [{"format": "potato-labels", "version": 1}, *({"source": str(source), **row} for row in rows)]
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))


@pytest.fixture
def file(tmp_path):
    return tmp_path / "labels.jsonl"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "set"


@pytest.fixture
def labelled(path, file):
    """Four takes of one length, of which 1 and 2 have labels."""
    said = {1: Label(verdict="reject", note="one"), 2: Label((Phase(1, 3, "reach"),), note="two")}
    label(write(path, [take(number) for number in range(4)]), file, said)


@pytest.mark.usefixtures("labelled")
class TestWithFingerprints:
    @pytest.mark.parametrize("format", WRITERS)
    def test_they_follow_through_an_overwrite_in_any_format(self, path, file, format):
        path.unlink()
        dataset = write(path, [take(2), take(3), take(1)], format)
        view = dataset.with_labels(file)
        assert (notes(dataset, file), list(rejections(view.reader))) == (["two", None, "one"], [2])
        assert view[0].signals["phase_index"][:].tolist() == [-1, 0, 0, -1, -1, -1]

    def test_a_removed_episode_passes_its_label_to_no_other(self, path, file):
        dataset = write(path, [take(0), take(2), take(3)])
        with pytest.warns(potato.PotatoWarning, match="not applied: demo_1"):
            assert notes(dataset, file) == [None, "two", None]

    def test_an_episode_that_may_have_been_edited_is_refused(self, path, file, tmp_path):
        view = write(path, [take(0), take(1, length=5), take(2)]).with_labels(file)
        assert view[2].metadata["note"] == "two"
        for use in (lambda: view[1], lambda: potato.export(view, tmp_path / "out", "manifest", only_usable=True)):
            with pytest.raises(potato.IncompatibleError, match='demo_1 .* not the recording .*remove .*"fingerprint"'):
                use()

    @pytest.mark.parametrize("others", [(2, 3), (0, 2, 3)])
    def test_a_rejected_episode_that_was_edited_and_renumbered_does_not_slip_through(self, path, file, others):
        edited = take(1).replace(signals={"action": take(1).signals["action"][:], "state": np.arange(6.0)[:, None]})
        dataset = write(path, [*map(take, others), edited])
        with pytest.raises(potato.IncompatibleError, match=f"demo_{len(others)} .* labelled as episode demo_1"):
            rejections(dataset.with_labels(file).reader)
        label(dataset, file, {len(others): REJECT})
        with pytest.warns(potato.PotatoWarning, match="not applied"):
            assert list(rejections(dataset.with_labels(file).reader)) == [len(others)]

    @pytest.mark.parametrize(
        "changed", [take(1, length=4), take(1, length=9), take(8)], ids=["cut", "longer", "edited"]
    )
    @pytest.mark.parametrize("is_moved", [False, True])
    @pytest.mark.filterwarnings("ignore:.*not applied")
    def test_a_rejected_episode_that_only_looks_removed_is_not_exported(self, path, file, tmp_path, changed, is_moved):
        path.unlink()
        place = tmp_path / "moved" if is_moved else path
        dataset = write(place, [changed, take(2), take(3)])
        with pytest.raises(potato.IncompatibleError, match="rejects episodes that were not found .*demo_1"):
            potato.export(dataset, tmp_path / "out", "manifest", labels=file, only_usable=True)
        assert not (tmp_path / "out").exists()

    @pytest.mark.filterwarnings("ignore:.*not applied")
    def test_a_lost_reject_is_settled_by_rejecting_again_and_removing_its_line(self, path, file):
        dataset = write(path, [take(1, length=4), take(2), take(3)])
        label(dataset, file, {0: REJECT})
        with pytest.raises(potato.IncompatibleError, match="not found in .*demo_1 .replaced.*remove the old lines"):
            rejections(dataset.with_labels(file).reader)
        assert list(rejections(dataset.with_labels(file)[:2].reader)) == [0]
        rows = [json.loads(line) for line in file.read_text().splitlines()[1:] if "(replaced)" not in line]
        file.write_text("\n".join(map(json.dumps, [{"format": "potato-labels", "version": 2}, *rows])))
        assert list(rejections(dataset.with_labels(file).reader)) == [0]

    def test_an_edit_does_not_turn_a_removed_episodes_line_against_its_successor(self, path, file):
        dataset = write(path, [take(0), take(3), take(2, length=4), take(2)])
        with pytest.warns(potato.PotatoWarning, match="not applied"):
            label(dataset, file, {0: Label(note="zero")})
        with pytest.warns(potato.PotatoWarning, match="not applied"):
            assert notes(dataset, file) == ["zero", None, None, "two"]

    def test_a_changed_copy_does_not_ask_for_the_originals_line_to_be_removed(self, path, file, tmp_path):
        copy = write(tmp_path / "copy", [take(0), take(1), take(3)])
        with pytest.raises(potato.IncompatibleError, match="Label an episode here"):
            notes(copy, file)
        label(copy, file, {0: Label(note="zero")})
        assert notes(copy, file) == ["zero", "one", None]
        assert notes(potato.open(path), file) == [None, "one", "two", None]

    @pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 1)])
    def test_a_dataset_that_has_moved_keeps_them(self, path, file, tmp_path, order):
        path.unlink()
        moved = write(tmp_path / "moved", [take(number) for number in order])
        assert notes(moved, file) == [{1: "one", 2: "two"}.get(number) for number in order]

    def test_a_copy_in_a_bucket_has_them_too(self, path, file, s3):
        assert notes(potato.open(s3.upload(path), storage_options=s3.options), file) == [None, "one", "two", None]

    def test_another_dataset_of_the_same_shape_has_none(self, path, file, tmp_path):
        other = write(tmp_path / "other", [take(number) for number in range(4, 8)])
        assert notes(other.concatenate(potato.open(path)), file)[:6] == [None] * 5 + ["one"]
        with pytest.raises(potato.IncompatibleError, match="none for .*other"):
            other.with_labels(file)

    def test_the_viewer_shows_them_and_files_them_under_their_new_ids(self, path, file):
        labelling = Labelling(write(path, [take(1), take(2), take(3)]), file, None)
        assert [labelling.describe(place)["label"].get("note") for place in range(3)] == ["one", "two", None]
        save_edit(labelling, 2, Label(), Label(note="three"))
        assert keys(file) == [(str(path), f"demo_{place}") for place in range(3)]
        assert notes(potato.open(path), file) == ["one", "two", "three"]

    def test_the_viewer_keeps_the_line_of_an_episode_that_was_replaced(self, path, file):
        labelling = Labelling(write(path, [take(0), take(7), take(2)]), file, None)
        assert labelling.describe(1)["label"] == {}
        assert "not the recording" in labelling.describe(1)["notice"]
        assert save_edit(labelling, 1, Label(), Label(note="seven"))["notice"] is None
        assert notes(write(path, [take(7), take(2), take(1)]), file) == ["seven", "two", "one"]

    def test_a_copy_is_labelled_apart_from_its_original(self, path, file, tmp_path):
        copy = potato.open(shutil.copy(path, tmp_path / "copy"))
        labelling = Labelling(copy, file, None)
        for position in (1, 2):
            save_edit(labelling, position, labelling.label(position), Label())
        assert (notes(copy, file), notes(potato.open(path), file)) == ([None] * 4, [None, "one", "two", None])

    def test_the_lines_of_a_moved_dataset_move_with_the_next_edit(self, path, file, tmp_path):
        moved = shutil.move(path, tmp_path / "moved")
        label(potato.open(moved), file, {0: REJECT})
        assert keys(file) == [(str(moved), f"demo_{place}") for place in range(3)]


def test_rejecting_a_duplicate_does_not_reject_the_copy_that_stays(path, file):
    label(write(path, [take(0), take(1), take(1)]), file, {2: REJECT})
    assert list(rejections(write(path, [take(1), take(1)]).with_labels(file).reader)) == [1]
    with pytest.warns(potato.PotatoWarning, match="not applied: demo_2"):
        assert rejections(write(path, [take(0), take(1)]).with_labels(file).reader) == {}


def test_episodes_with_only_cameras_are_followed_through_encoding(path, file):
    filmed = [Episode("0", fps=10, streams={"top": numbered_frames(4, 4 * n, 64, 64)}) for n in range(3)]
    label(write(path, filmed), file, {1: Label(note="one")})
    path.unlink()
    dataset = write(path, filmed[1:], "lerobot")
    assert [frame_number(one.streams["top"][0]) for one in dataset] == [4, 8]
    assert notes(dataset, file) == ["one", None]


def test_duplicates_that_need_their_images_to_be_told(path, file):
    def scripted(first):
        return Episode("0", fps=10, signals={"action": np.arange(4.0)}, streams={"top": numbered_frames(4, first)})

    label(write(path, [scripted(0), scripted(4), scripted(0)]), file, {1: REJECT, 2: REJECT})
    assert [one.duplicate for one in LabelFile(file).read().values()] == [None, (2, 2)]


def test_an_episode_in_memory_cannot_be_labelled(path, file):
    stored = write(path, [take(0)])
    with pytest.raises(potato.IncompatibleError, match="not stored anywhere"):
        label(stored.concatenate(potato.from_episodes(stored)), file, {1: REJECT})


def test_a_damaged_episode_can_be_rejected(path, file):
    write(path, [take(0), take(1)], "lerobot-v2")
    next(path.glob("data/*/*1.parquet")).write_bytes(b"cut")
    label(potato.open(path), file, {1: REJECT})
    assert list(rejections(potato.open(path).with_labels(file).reader)) == [1]


def test_an_export_with_labels_can_be_labelled_again_and_again(path, file, tmp_path):
    dataset = write(path, [take(0)])
    for name in ("a", "b", "c"):
        label(dataset, file := tmp_path / f"{name}.jsonl", {0: Label((Phase(0, 1, name),), note=name)})
        potato.export(dataset, tmp_path / name, "hdf5", labels=file, workers=1)
        dataset = potato.open(tmp_path / name)
    signals, metadata = dataset[0].signals, dataset[0].metadata
    names = ("recorded_phase_index", "recorded_phase_index_2", "phase_index")
    assert [signals.exact(name).metadata["phases"] for name in names] == [["a"], ["b"], ["c"]]
    assert [metadata[key] for key in ("recorded_note", "recorded_note_2", "note")] == ["a", "b", "c"]


class TestWithoutFingerprints:
    @pytest.fixture
    def uneven(self):
        return [take(number, length=5 + number) for number in range(4)]

    @pytest.mark.parametrize(
        ("rows", "message"),
        [
            (
                [{"episode": "demo_1", "verdict": "reject", "num_frames": 6}],
                "has 7 frames, and its labels were marked on 6",
            ),
            ([{"episode": "demo_1", "verdict": "reject"}, {"episode": "demo_3", "note": "x"}], "demo_3 is gone"),
            ([{"episode": "demo_3", "verdict": "reject"}], "rejects episodes that were not found"),
        ],
    )
    @pytest.mark.filterwarnings("ignore:.*not applied")
    def test_a_renumbering_that_shows_is_refused(self, path, file, tmp_path, uneven, rows, message):
        write_version_1(file, path, *rows)
        with pytest.raises(potato.IncompatibleError, match=message):
            potato.export(write(path, uneven[1:]), tmp_path / "out", "manifest", labels=file, only_usable=True)

    def test_lengths_can_show_that_a_dataset_has_moved(self, path, file, tmp_path, uneven):
        rows = [{"episode": f"demo_{number}", "note": "x", "num_frames": 5 + number} for number in (0, 2)]
        dataset = write(path, uneven)
        write_version_1(file, tmp_path / "old", *rows)
        assert notes(dataset, file) == ["x", None, "x", None]
        write_version_1(file, tmp_path / "old", rows[0])
        with pytest.raises(potato.IncompatibleError, match="If the dataset has moved"):
            dataset.with_labels(file)

    def test_an_edit_gives_its_own_line_a_fingerprint_and_leaves_the_others(self, path, file, uneven):
        write_version_1(file, path, {"episode": "demo_0", "note": "x", "by": "ada"}, {"episode": "demo_1", "note": "y"})
        untouched = file.read_text().splitlines()[2]
        label(write(path, uneven), file, {0: REJECT})
        header, first, second = file.read_text().splitlines()
        assert (json.loads(header)["version"], second) == (2, untouched)
        assert json.loads(first).keys() == {"source", "episode", "verdict", "note", "fingerprint", "by"}
