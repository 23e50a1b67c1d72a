import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import potato_core as potato
from potato_core.labels.file import LabelFile
from potato_core.labels.label import Label, LabelConflictError, Phase

HEADER = '{"format": "potato-labels", "version": 1}\n'
KEY = ("/data/a.h5", "demo_0")
REACH, GRASP = Phase(0, 3, "reach"), Phase(3, 5, "größer greifen")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "labels.jsonl"


def line(**keys):
    return json.dumps({"source": KEY[0], "episode": KEY[1], **keys}) + "\n"


def test_the_stored_form(path):
    LabelFile(path).edit(KEY, Label(), Label((REACH,), "success", "keep", "a\nb\u2028c", 6))
    header, row, end = path.read_text().split("\n")
    assert (json.loads(header), end) == ({"format": "potato-labels", "version": 2, "episodes": 1}, "")
    phases = [{"name": "reach", "start": 0, "stop": 3}]
    said = line(outcome="success", verdict="keep", note="a\nb\u2028c", num_frames=6, phases=phases)
    assert json.loads(row) == json.loads(said)
    assert LabelFile(path).read()[KEY].note == "a\nb\u2028c"
    assert [one.name for one in path.parent.iterdir()] == [path.name]


def test_edits_from_stale_copies_are_joined(path):
    LabelFile(path).edit(KEY, Label(), Label((REACH,), outcome="success"))
    joined = LabelFile(path).edit(KEY, Label(), Label((GRASP,), note="slow"))
    assert joined == LabelFile(path).read()[KEY] == Label((REACH, GRASP), "success", note="slow")


@pytest.mark.parametrize("late", [Label(outcome="failure"), Label((Phase(2, 4, "lift"),))])
def test_an_edit_that_would_overwrite_another_is_refused(path, late):
    first = LabelFile(path).edit(KEY, Label(), Label((REACH,), outcome="success"))
    with pytest.raises(LabelConflictError, match="elsewhere meanwhile"):
        LabelFile(path).edit(KEY, Label(), late)
    assert LabelFile(path).read() == {KEY: first}


def test_an_edit_may_be_sent_twice(path):
    after = Label((REACH,), verdict="keep")
    assert [LabelFile(path).edit(KEY, Label(), after) for _ in range(2)] == [after, after]


def test_writers_take_turns(path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: LabelFile(path).edit(("a", str(n)), Label(), Label(verdict="keep")), range(12)))
    assert len(LabelFile(path).read()) == 12


def test_a_cleared_label_loses_its_line_and_unknown_keys_stay(path):
    path.write_text(HEADER + line(verdict="keep", by="ada") + line(episode=7, note="x"))
    file = LabelFile(path)
    file.edit(("/data/a.h5", "7"), Label(note="x"), Label())
    file.edit(KEY, Label(verdict="keep"), Label(verdict="reject"))
    assert path.read_text().splitlines(True)[1:] == [line(verdict="reject", by="ada")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_an_editor_saves_it(path, encoding):
    text = HEADER + "\n" + line(phases=[{"name": "reach", "start": 0.0, "stop": 3.0}], note=None)
    path.write_text(text, encoding, newline="\r\n")
    assert LabelFile(path).read() == {KEY: Label((REACH,))}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("<!DOCTYPE html><html>404</html>", "HTML"),
        (line(), "does not begin with"),
        (HEADER.replace("1", "3"), "Upgrade Potato"),
        (HEADER.replace("1", '"1"'), "Correct line 1"),
        (HEADER + line()[:-9], "line 2"),
        (HEADER.replace("}", ', "episodes": 2}') + line(), "holds 1 of the 2 episodes"),
        (HEADER + line() + line(), "line 3: episode demo_0 has an earlier line"),
        (HEADER + line(verdict="no"), "verdict"),
        (HEADER + line(episode=None), "episode"),
        (HEADER + line(phases=[{"name": "a", "start": 0, "stop": float("nan")}]), "stop"),
        (HEADER + line(phases=[{"name": "a", "start": 2, "stop": 2}]), "does not stop after"),
        (HEADER + line(phases=[{"name": name, "start": 0, "stop": 2} for name in "ab"]), "overlap"),
    ],
)
def test_a_damaged_file_is_named_and_never_overwritten(path, text, message):
    path.write_text(text)
    with pytest.raises(potato.CorruptDataError, match=message) as raised:
        LabelFile(path).edit(KEY, Label(), Label(note="x"))
    assert str(path) in str(raised.value)
    assert path.read_text() == text


def test_a_missing_file_is_an_error_unless_allowed(path):
    assert LabelFile(path).read(missing_ok=True) == {}
    with pytest.raises(potato.SourceNotFoundError):
        LabelFile(path).read()


def test_the_length_stays_while_any_phase_does():
    assert Label((REACH, GRASP), num_frames=6).edited(Label((REACH,)), Label()) == Label((GRASP,), num_frames=6)
