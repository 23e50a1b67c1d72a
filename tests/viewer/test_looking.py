import numpy as np
import pytest

import potato_core as potato
from tests.lerobot.building import write_v2, write_v3
from tests.support import rlds_files
from tests.support.hdf5_files import padded_rows, write_tree
from tests.support.manifests import write_manifest
from tests.support.numbered_frames import frame_number, numbered_frames, write_numbered_video
from tests.support.recordings import write_capture

pytestmark = pytest.mark.browser
# In each dataset, the second episode has the images numbered from 3 on.
LENGTHS, FIRSTS = (3, 5, 2), (0, 3, 8)


def images(first, length, codec):
    return [rlds_files.image_file(frame, codec) for frame in numbered_frames(length, first)]


def lerobot_v3(root):
    write_v3(root, LENGTHS, video=True)


def lerobot_v2(root):
    write_v2(root, LENGTHS, video=True)


def hdf5_raw(root):
    root.mkdir()
    write_capture(root / "a.h5", LENGTHS)


def hdf5_jpeg(root):
    for number, (first, length) in enumerate(zip(FIRSTS, LENGTHS, strict=True)):
        tree = dict.fromkeys(("action", "observations/qpos"), np.zeros((length, 14)))
        rows = padded_rows(images(first, length, "JPEG"))
        write_tree(root / f"episode_{number}.hdf5", {"@compress": True, "observations/images/top": rows, **tree})


def rlds(root):
    steps = {"action": rlds_files.tensor("float32", 1), "observation": {"image": rlds_files.image(48, 64, 3)}}
    records = [
        {
            "steps/action": rlds_files.floats(range(length)),
            "steps/observation/image": rlds_files.strings(images(first, length, "PNG")),
        }
        for first, length in zip(FIRSTS, LENGTHS, strict=True)
    ]
    rlds_files.write_dataset(root, steps, {"train": [records]})


def manifest_unplayable(root):
    for number, (first, length) in enumerate(zip(FIRSTS, LENGTHS, strict=True)):
        write_numbered_video(root / str(number) / "top.mkv", length, first=first, codec="ffv1")
        series = [{"name": "x", "values": list(range(length))}]
        write_manifest(root / str(number), series=series, streams=[{"name": "top", "url": "top.mkv"}])


def step_through(tab):
    tab[".row"].nth(1).click()
    tab.wait_for_text("#episode-facts", "5 frames")
    seen = [tab.number_at(0)]
    for key, frame in (("ArrowRight", 1), ("End", 4), ("ArrowLeft", 3)):
        tab.press(key)
        seen.append(tab.number_at(frame))
    assert seen == [3, 4, 7, 6]


def in_memory(**fields):
    return potato.from_episodes([potato.Episode("0", fps=10, **fields)])


@pytest.mark.parametrize("write", [lerobot_v3, lerobot_v2, hdf5_raw, hdf5_jpeg, rlds, manifest_unplayable])
def test_each_step_shows_exactly_that_frame(visit, serve, tmp_path, write):
    write(tmp_path / "data")
    step_through(visit(serve(tmp_path / "data").url))


def test_a_dataset_on_s3_with_its_labels(visit, serve, s3, tmp_path):
    lerobot_v3(tmp_path / "data")
    dataset, labels = potato.open(s3.upload(tmp_path / "data"), storage_options=s3.options), s3.url()
    tab = visit(serve(dataset, labels=labels, storage_options=s3.options).url)
    step_through(tab)
    tab.page.wait_for_function("() => document.querySelector('video')?.readyState > 0")
    tab.ready_to_label().press("s")
    tab.saved()
    assert dataset.with_labels(labels, s3.options)[1].metadata["outcome"] == "success"


def test_playing_keeps_to_its_episode_in_a_shared_file(visit, serve, tmp_path):
    write_v3(tmp_path / "data", (20, 25, 20), video=True)
    tab = visit(serve(tmp_path / "data").url + "?episode=1")
    tab["video"].wait_for(state="attached")
    tab.press("Space")
    tab["canvas.playing"].wait_for()
    assert 20 <= frame_number(tab.pixels(".screen")) < 45
    assert tab.number_at(24) == 44
    assert tab["video"].evaluate("video => video.played.start(0)") >= 2


def test_the_speed_is_set_by_its_menu_and_by_keys(visit, serve):
    tab = visit(serve(in_memory(signals={"x": range(1000)})).url)
    tab.page.clock.install()
    tab.page.clock.pause_at(tab.page.evaluate("Date.now()") / 1000 + 600)

    def frames_in_a_second():
        tab.press("Home", "Space")
        tab.page.clock.run_for(1050)
        tab.press("Space")
        return int(tab["#frame"].input_value())

    tab["#speed"].select_option("4")
    assert frames_in_a_second() in (40, 41)
    tab.press("[", "[", "[")
    assert (tab["#speed"].input_value(), frames_in_a_second()) == ("0.5", 5)


def test_a_large_remote_dataset_is_checked_only_when_asked(visit, serve, web, tmp_path, monkeypatch):
    monkeypatch.setattr("potato_viewer.catalogue._MAX_SCANNED_REMOTELY", 2)
    capture = write_capture(tmp_path / "a.h5", actions=lambda length: np.full((length, 3), np.nan))
    tab = visit(serve(web.upload(capture), checked=True).url)
    tab.wait_for_text("#list-status", "Not checked")
    assert tab["#findings"].is_hidden()
    tab["#scan"].click()
    tab.wait_for_text("#list-status", "Checked: 3 errors")
    tab.wait_for_text("#findings", "not-finite")
    assert tab["#scan"].is_hidden()


def test_a_key_moves_to_the_next_episode_without_waiting_for_the_list(visit, serve, tmp_path):
    tab = visit(serve(write_capture(tmp_path / "a.h5")).url)
    tab[".row"].nth(2).wait_for()
    tab.page.route("**/api/episodes?*", lambda route: None)
    tab.press("ArrowDown", "ArrowDown")
    assert tab.page.title().startswith("demo_2")


def test_a_lane_that_failed_is_asked_for_again(visit, serve, tmp_path):
    tab = visit(serve(write_capture(tmp_path / "a.h5")).url)
    tab.page.route("**/api/values?episode=1&signal=actions*", lambda route: route.abort(), times=1)
    tab[".row"].nth(1).click()
    tab['[data-series="actions.0"] .lane-problem'].wait_for()
    tab.press("a")
    tab['[data-series="actions.0"].drawn'].wait_for()


def test_the_address_holds_the_episode_and_the_frame(visit, serve, tmp_path):
    tab = visit(serve(write_capture(tmp_path / "a.h5", cameras=("top", "side"))).url)
    tab.press("ArrowDown")
    tab.wait_for_text("#episode-facts", "4 frames")
    tab.drag("#ruler", 0.1, 0.6)
    tab.page.wait_for_url("**/?episode=demo_1&frame=2")
    shared = visit(tab.page.url)
    assert [shared.number_at(2, f"obs/{name}_rgb") for name in ("top", "side")] == [8, 8]
    tab.page.go_back()
    tab.wait_for_text("#episode-facts", "demo_0")


def test_a_link_goes_to_the_browser_as_written(visit, serve, web, tmp_path):
    link = web.upload(write_numbered_video(tmp_path / "a.mp4", 9)) + "?v=1%2F2"
    tab = visit(serve(write_manifest(tmp_path / "one", streams=[{"name": "top", "url": link, "start": 4}])).url)
    tab.press("ArrowRight")
    assert (tab.number_at(1), tab["video"].get_attribute("src")) == (5, link)


def test_a_broken_camera_fails_alone(visit, serve, tmp_path):
    write_numbered_video(tmp_path / "one" / "good.mp4", 2)
    (tmp_path / "one" / "bad.mp4").write_text("<html>404</html>")
    streams = [{"name": name, "url": f"{name}.mp4"} for name in ("bad", "good")]
    tab = visit(serve(write_manifest(tmp_path / "one", streams=streams)).url)
    tab.wait_for_text(".tile.broken", "bad.mp4")
    tab.press("Space")
    assert tab.number_at(1, "good") == 1
    tab.wait_for_text(".readout", "2")


def test_fields_with_their_own_clocks_and_depth(visit, serve):
    signals = [potato.Signal("x", range(6)), potato.Signal("fast", range(24), timestamps=np.arange(24) / 40)]
    streams = [
        potato.Stream("slow", numbered_frames(3), timestamps=[0, 0.2, 0.4]),
        potato.Stream("depth", np.full((6, 8, 8), 700, np.uint16), modality="depth", unit="mm"),
    ]
    tab = visit(serve(in_memory(signals=signals, streams=streams)).url + "?frame=3")
    assert tab.number_at(3, "slow") == 1
    tab.wait_for_text("[data-series=fast] .readout", "12")
    tab.wait_for_text(".legend", "mm")


def test_the_timeline_holds_what_was_recorded_before_the_first_frame_and_after_the_last(visit, serve):
    early = potato.Signal("action", np.arange(20.0) == 2, timestamps=np.arange(20) / 10, role="action")
    tab = visit(serve(in_memory(signals=[early], num_frames=10, timestamps=0.5 + np.arange(10) / 10)).url)
    upper = tab.pixels(".lane.drawn .track")[3:12, 4:-4].astype(int).mean(axis=0)
    assert np.flatnonzero(np.ptp(upper, axis=1) > 30).mean() / len(upper) == pytest.approx(2.5 / 20, abs=0.02)
    tab.drag("#ruler", 0.5, 0.01)
    assert tab["#frame"].input_value() == "0"


def test_lanes_are_read_overlaid_pinned_and_hidden(visit, serve):
    state = np.array([[0.1, 1], [0.123456789, 2]], np.float32)
    signals = [
        potato.Signal("state", state, names=["a", "b"], role="state", unit="rad"),
        potato.Signal("action", [[5, 6], [2**62 + 1, 8]], names=["a", "b"], role="action"),
        potato.Signal("frame_index", [0, 1], role="index"),
    ]
    tab, lane = visit(serve(in_memory(signals=signals, fps_source="default")).url), '[data-series="state.a"]'
    assert tab[".lane .label"].evaluate_all("all => all.map(one => one.title)") == [
        *("state.a", "state.b", "action.a", "action.b")
    ]
    assert (tab[".unit"].all_inner_texts(), tab["#rate"].inner_text()) == (["rad", "rad"], "10 fps assumed")
    tab[".overlay"].click()
    tab.page.mouse.move(*tab.point(f"{lane} .track", 0.8))
    tab.wait_for_text(f"{lane} .readout", str(2**62 + 1))
    assert tab[f"{lane} .readout span"].first.inner_text() == str(state[1, 0])
    tab[f"{lane} .pin"].click()
    tab[f"#pinned {lane}"].hover()
    tab[f"#pinned {lane} .close"].click()
    assert tab[lane].count() == 0
    tab["#unhide"].click()
    tab[f"#pinned {lane}.drawn"].wait_for()


def test_one_spike_and_one_gap_show_in_an_hour(visit, serve):
    values = np.zeros(180_000, np.float32)
    values[[45_001, 135_001]] = 9, np.nan
    tab = visit(serve(in_memory(signals={"action": values})).url)

    def marks():
        upper = tab.pixels(".lane.drawn .track")[8:16, 4:-4].astype(int).mean(axis=0)
        return {round(40 * column / len(upper)) / 40 for column in np.flatnonzero(np.ptp(upper, axis=1) > 30)}

    assert marks() == {0.25, 0.75}
    tab.press("+")
    assert marks() == {0.5}


def test_a_long_list_holds_only_the_rows_in_sight(visit, serve):
    episodes = [potato.Episode(str(n), fps=10, num_frames=n % 7 + 1, instruction=f"task {n}.") for n in range(1500)]
    tab = visit(serve(potato.from_episodes(episodes)).url + "?episode=1400")
    tab.wait_for_text(".row[aria-current=true]", "task 1400.")
    assert tab[".row"].count() < 100
    tab["#search"].fill("task 777.")
    tab.wait_for_text("#list-total", "1 shown")
    assert tab[".row b"].all_inner_texts() == ["777"]
    tab.press("Enter", "ArrowDown")
    tab.wait_for_text("#instruction", "task 777.")


def test_text_from_a_dataset_stays_text(visit, serve):
    text = "<em>lift</em> &amp; go"
    fields = {"signals": {text: [1, 2], "said": [text, text]}, "streams": {f"{text}!": numbered_frames(2)}}
    episode = potato.Episode(text, fps=10, instruction=text, metadata={text: text}, **fields)
    tab = visit(serve(potato.from_episodes([episode])).url)
    for place in ("#instruction", "#episode-facts", ".row", ".label", ".run", "figcaption", "#attributes dd"):
        tab.wait_for_text(place, text)
    assert tab["em"].count() == 0
