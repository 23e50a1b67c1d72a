from dataclasses import replace

import pytest

import potato_core as potato
from potato_core.labels.file import LabelFile
from potato_core.labels.label import Label, Phase
from tests.support.cli import run_cli
from tests.support.recordings import write_capture

pytestmark = pytest.mark.browser


@pytest.fixture
def capture(tmp_path):
    return write_capture(tmp_path / "a.h5", (10, 4, 5))


def name_next(tab, name):
    tab.press("n")
    tab.page.keyboard.type(name)
    tab.press("Enter")


def said(labels):
    return [replace(label, fingerprint=None) for label in LabelFile(labels).read().values()]


def test_label_reload_and_export(visit, serve, capture, labels, tmp_path):
    tab = visit(serve(capture).url).ready_to_label()
    assert f"{labels} does not exist, so the first label starts a new file" in tab["#labels-notice"].inner_text()
    name_next(tab, "reach")
    tab.drag("#phase-track", 0.01, 0.4)
    name_next(tab, "lift")
    tab.press("End", "ArrowLeft", "i", "ArrowLeft", "ArrowLeft", "o", "s", "k", "ArrowDown")
    tab.wait_for_text("#episode-facts", "demo_1")
    tab.ready_to_label().press("x")
    tab["#note"].press_sequentially("dropped it")
    tab.saved()

    tab.page.reload()
    assert tab.ready_to_label()["#note"].input_value() == "dropped it"
    assert (tab["#labels-url"].inner_text(), tab["#labels-notice"].is_hidden()) == (str(labels), True)
    tab[".row"].first.click()
    tab.wait_for_text("#phase-track", "lift")
    assert tab.phases() == ["reach: frames 0 to 3", "lift: frames 6 to 8"]

    out = tmp_path / "out"
    run_cli("export", capture, "--format", "manifest", "--out", out, "--labels", labels, "--only-usable")
    written = potato.open(out)
    assert [episode.num_frames for episode in written] == [10, 5]
    assert written[0].signals["phase"][:].tolist() == ["reach"] * 4 + [""] * 2 + ["lift"] * 3 + [""]
    assert written[0].metadata["outcome"] == "success"


def test_phases_are_resized_split_renamed_and_undone(visit, serve, capture, labels):
    tab = visit(serve(capture).url).ready_to_label()
    tab.drag("#phase-track", 0.1, 0.5)
    tab.drag("#phase-track", 0.496, 0.9)
    name_next(tab, "slip")
    tab.drag("#phase-track", 0.4, 0.6)
    split = ["phase: frames 1 to 3", "slip: frames 4 to 5", "phase: frames 6 to 8"]
    assert tab.phases() == split
    tab.press("Delete", "Control+z", "Control+z")
    assert tab.phases() == ["phase: frames 1 to 8"]
    tab.press("Control+Shift+z")
    assert tab.phases() == split
    tab["#phase-list input"].first.fill("reach")
    tab.press("Enter")
    tab.wait_for_text("#phase-track", "reach")
    tab.saved()
    (label,) = said(labels)
    assert label == Label((Phase(1, 4, "reach"), Phase(4, 6, "slip"), Phase(6, 9, "phase")), num_frames=10)


def test_two_tabs_do_not_overwrite_each_other(visit, serve, capture, labels):
    one, other, late = [visit(url).ready_to_label() for url in [serve(capture).url] * 3]
    one.press("o", "s")
    one.saved()
    other.press("End", "i", "o", "k")
    other.saved()
    late.press("f")
    late.wait_for_text("#alert", "changed elsewhere")
    late["[value=success][aria-pressed=true]"].wait_for()
    (label,) = said(labels)
    assert label == Label((Phase(0, 1, "phase"), Phase(9, 10, "phase")), "success", "keep", num_frames=10)


def test_a_failed_save_is_shown_and_can_be_tried_again(visit, serve, capture, labels):
    tab = visit(serve(capture).url).ready_to_label()
    labels.parent.write_text("a file where the folder should be")
    tab.press("k", "s")
    tab.wait_for_text("#alert", "not saved")
    labels.parent.unlink()
    tab["#retry"].click()
    tab.saved()
    assert said(labels) == [Label(outcome="success", verdict="keep")]
    assert tab["#alert"].is_hidden()
