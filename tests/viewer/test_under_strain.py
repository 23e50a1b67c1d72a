"""The page with a slow CPU, a slow or stopped server, and keys that are pressed without a pause."""

import base64
import io
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

import potato_core as potato
from potato_core.labels.file import LabelFile
from potato_core.labels.label import Phase
from tests.lerobot.building import write_v3
from tests.support.numbered_frames import frame_number
from tests.support.recordings import write_capture

pytestmark = pytest.mark.browser

# Stalls the page now and then, as a busy machine does, and keeps what the camera shows after each stall and in between.
WATCH_WHILE_BUSY = """async () => {
  const pictures = new Set(), copy = Object.assign(document.createElement("canvas"), {width: 64, height: 48});
  const look = () => {
    const shown = document.querySelector(".screen > :not([hidden], p)");
    if (shown) copy.getContext("2d").drawImage(shown, 0, 0, 64, 48);
    if (shown) pictures.add(copy.toDataURL().split(",")[1]);
  };
  for (let tick = 1; !document.querySelector(".tile[data-frame='14']"); tick++) {
    await new Promise(requestAnimationFrame);
    look();
    const isPlaying = document.querySelector(":is(video, canvas.playing):not([hidden])");
    if (isPlaying && tick % 5 === 0) for (const until = performance.now() + 1000; performance.now() < until; );
    look();
  }
  return [...pictures];
}"""


def said(labels):
    return {key[1]: label for key, label in LabelFile(labels).read().items()}


def test_a_busy_page_shows_no_frame_of_the_next_episode(visit, serve, tmp_path):
    write_v3(tmp_path / "data", (20, 15, 30), video=True)
    tab = visit(serve(tmp_path / "data").url + "?episode=1")
    tab.page.wait_for_function("() => document.querySelector('video')?.readyState > 0")
    assert tab.number_at(0) == 20
    tab.page.evaluate(f"() => {{ window.watched = ({WATCH_WHILE_BUSY})(); }}")
    tab.page.evaluate("() => new Promise(requestAnimationFrame)")
    tab.throttle(2, latency_ms=300).press("Space")
    images = [Image.open(io.BytesIO(base64.b64decode(one))) for one in tab.page.evaluate("() => window.watched")]
    numbers = {frame_number(np.asarray(image.convert("RGB"))) for image in images}
    assert {20, 34} < numbers <= set(range(20, 35))
    assert tab.number_at(14) == 34


@pytest.mark.parametrize(("show", "count"), [("", 20), ("unlabelled", 45)])
def test_verdicts_without_a_pause(visit, serve, tmp_path, labels, show, count):
    """With 45, the keys run past the rows that the page holds, while the list shrinks under them."""
    write_v3(tmp_path / "data", (2,) * 50)
    tab = visit(serve(tmp_path / "data").url)
    tab["#show"].select_option(show)
    tab.throttle(4, latency_ms=300)
    tab.press(*(key for number in range(count) for key in ("kx"[number % 2], "ArrowDown")))
    tab.wait_for_text("#episode-facts b", str(count))
    tab.saved()
    wanted = {str(number): ("keep", "reject")[number % 2] for number in range(count)}
    assert {key: label.verdict for key, label in said(labels).items()} == wanted


def test_phases_repeats_and_undo_without_a_pause(visit, serve, tmp_path, labels):
    tab = visit(serve(write_capture(tmp_path / "a.h5", (6, 4, 5))).url).throttle(2, latency_ms=300)
    tab.press("k", "k", "ArrowDown", "n", *"reach", "Enter", "End", "o", "s", "ArrowUp", "f", "Control+z")
    tab.press("ArrowDown", "ArrowDown", "n", *"lift", "Enter", "ArrowRight", "o", "x")
    tab["[data-key][value=reject][aria-pressed=true]"].wait_for()
    tab.saved()
    assert [(one.verdict, one.outcome, one.phases) for one in said(labels).values()] == [
        ("keep", "", ()),
        ("", "success", (Phase(0, 4, "reach"),)),
        ("reject", "", (Phase(0, 2, "lift"),)),
    ]


@pytest.mark.parametrize("is_same", [True, False])
def test_edits_while_the_server_is_stopped(visit, serve, tmp_path, labels, is_same):
    capture = write_capture(tmp_path / "a.h5")
    viewer = serve(capture)
    tab = visit(viewer.url)
    tab.page.wait_for_function("() => performance.getEntriesByType('resource').some(one => /identity/.test(one.name))")
    viewer.close()
    tab.press("k", "ArrowDown", "x")
    unsaved = "not saved yet: demo_0 (verdict keep), demo_1 (verdict reject)"
    tab.wait_for_text("#alert", unsaved)
    serve(capture if is_same else potato.open(capture)[1:], port=urlsplit(viewer.url).port)
    if is_same:
        tab.saved()
        assert {key: label.verdict for key, label in said(labels).items()} == {"demo_0": "keep", "demo_1": "reject"}
        tab.wait_for_text("#episode-facts", "4 frames")
    else:
        tab.wait_for_text("#alert", "restarted")
        assert unsaved in tab["#alert"].inner_text()
        assert not labels.exists()


def test_a_lost_edit_is_named_until_it_is_dismissed(visit, serve, tmp_path, labels):
    one, other = [visit(url).ready_to_label() for url in [serve(write_capture(tmp_path / "a.h5")).url] * 2]
    other.page.route("**/api/label?*", lambda route: route.abort())
    one.press("k")
    one.saved()
    other.press("x", "ArrowDown", "x")
    other.wait_for_text(".row >> nth=1", "rejected")
    other.wait_for_text("#alert", "Lost: demo_0 (verdict reject)")
    other["#dismiss"].click()
    other.saved()
    assert {key: label.verdict for key, label in said(labels).items()} == {"demo_0": "keep", "demo_1": "reject"}
