import io
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import time

import httpx
import numpy as np
import pytest
from PIL import Image

import potato_core as potato
from potato_core.labels.file import LabelFile
from potato_core.labels.label import Label
from potato_viewer import Viewer, episode_page, server
from tests.lerobot.building import CAMERA, write_v3
from tests.support.cli import run_cli
from tests.support.manifests import write_manifest
from tests.support.numbered_frames import frame_number, write_numbered_video
from tests.support.recordings import write_capture


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return write_capture(tmp_path_factory.mktemp("capture") / "a.h5", usable=[0, 2])


@pytest.fixture(scope="module")
def shared_video(tmp_path_factory):
    root = tmp_path_factory.mktemp("shared") / "v3"
    write_v3(root, video=True)
    return root


def image(client, **parameters):
    return np.asarray(Image.open(io.BytesIO(client.get("/media", params=parameters).raise_for_status().content)))


def listed(client, **parameters):
    while (page := client.get("/api/episodes", params=parameters).json())["status"]["state"] == "working":
        time.sleep(0.05)
    return page


def put(client, after, headers=None, run=None):
    edits = [{"position": 1, "before": {}, "after": after}]
    run = run or client.get("/api/dataset").json()["run"]
    return client.put("/api/labels", json={"edits": edits, "run": run}, headers=headers)


def test_the_list_is_searched_sorted_and_paged(connect, capture):
    client = connect(capture)
    put(client, {"verdict": "reject", "note": "Slipped"})

    def ids(**parameters):
        return [row["id"][-1] for row in listed(client, **parameters)["rows"]]

    assert ids(sort="length") == ["1", "2", "0"]
    assert ids(sort="length", descending="", first=1, count=1) == ["2"]
    assert ids(search="TOWEL fold") == ids(show="split:usable") == ids(show="unlabelled") == ["0", "2"]
    assert ids(search="slipped") == ids(show="reject") == ["1"]
    assert listed(client, sort="length", episode=0)["place"] == 2


def test_findings_come_from_another_process(connect, tmp_path):
    path = write_capture(tmp_path / "a.h5", actions=lambda length: np.full((length, 3), np.nan if length == 4 else 1))
    client = connect(path, checked=True)
    assert [row["errors"] > 0 for row in listed(client)["rows"]] == [False, True, False]
    assert "actions" in {one["field"] for one in client.get("/api/findings?episode=1").json()["episode"]}


def test_values_are_exact(connect):
    counts = np.array([[2**62 + 1, 5], [3, 2**53 + 1]])
    client = connect(potato.from_episodes([potato.Episode("0", fps=10, signals={"counts": counts})]))
    reply = client.get("/api/values?episode=0&signal=counts&first=1&count=9")
    assert np.frombuffer(reply.content, reply.headers["Potato-Dtype"]).tolist() == [5, 2**53 + 1]


def test_each_long_signal_has_its_own_values(connect):
    signals = {name: np.full((300_000, 2), [first, first + 1], np.float64) for name, first in (("a", 0), ("b", 5))}
    client = connect(potato.from_episodes([potato.Episode("0", fps=10, signals=signals)]))
    asked = [f"/api/values?episode=0&signal={name}&first={first}&count=1" for name in "ab" for first in (0, 1)]
    assert [np.frombuffer(client.get(one).content).mean() for one in asked] == [0, 1, 5, 6]


def test_a_field_is_placed_among_frames_whose_times_repeat(connect):
    times = [5, 5.1, 5.1, 5.2]
    signals = [
        potato.Signal("same", range(4), timestamps=times),
        potato.Signal("other", [0, 1], timestamps=[5.05, 5.3]),
    ]
    client = connect(potato.from_episodes([potato.Episode("0", fps=10, signals=signals, timestamps=times)]))
    same, other = (np.frombuffer(client.get(f"/api/places?episode=0&signal={one.name}").content) for one in signals)
    assert (same.tolist(), other.round(6).tolist()) == ([0, 1, 2, 3], [0.5, 4])


def test_an_action_is_matched_by_name_and_never_across_units(connect):
    signals = [
        potato.Signal("q", np.zeros((2, 3)), names=["a", "b", "c"], role="state", unit="rad"),
        potato.Signal("goal", np.zeros((2, 2)), names=["c", "a"], role="action"),
        potato.Signal("speed", np.zeros((2, 3)), role="action", unit="rad/s"),
    ]
    client = connect(potato.from_episodes([potato.Episode("0", fps=10, signals=signals)]))
    state = client.get("/api/episode?episode=0").json()["groups"][0]
    assert state["overlays"] == [{"name": "goal", "lanes": [1, None, 0]}]


def test_each_of_many_states_is_tried_with_a_few_actions(monkeypatch):
    signals = [
        potato.Signal(f"{role}/joint_{number}", np.zeros(2), role=role)
        for role in ("state", "action")
        for number in range(200)
    ]
    tries, overlay = [], episode_page._overlay
    monkeypatch.setattr(episode_page, "_overlay", lambda *pair: tries.append(pair) or overlay(*pair))
    states = episode_page.describe_episode(potato.Episode("0", fps=10, signals=signals))["groups"][:200]
    assert [state["overlays"][0]["name"] for state in states] == [signal.name for signal in signals[200:]]
    assert len(tries) <= 4 * 200


def test_stored_video_is_sent_as_it_is_in_ranges(connect, shared_video):
    client, stored = connect(shared_video), next(shared_video.rglob("*.mp4")).read_bytes()

    def get(wanted):
        return client.get(f"/media?episode=1&stream={CAMERA}", headers={"Range": wanted} if wanted else {})

    assert (get(None).status_code, get(None).content) == (200, stored)
    part = get("bytes=10-19")
    assert (part.status_code, part.content) == (206, stored[10:20])
    assert part.headers["Content-Range"] == f"bytes 10-19/{len(stored)}"
    assert (get("bytes=-7").content, get("bytes=9-").content) == (stored[-7:], stored[9:])
    assert get(f"bytes={len(stored)}-").status_code == 416


def test_a_view_shows_its_own_images(connect, shared_video):
    dataset = potato.open(shared_video)
    assert frame_number(image(connect(dataset.trim(1)), episode=1, stream=CAMERA, frame=0)) == 4
    flipped = connect(dataset.flip(CAMERA))
    assert flipped.get(f"/media?episode=1&stream={CAMERA}").status_code == 422
    assert frame_number(image(flipped, episode=1, stream=CAMERA, frame=2)[::-1]) == 5


def test_depth_is_coloured_and_holes_are_black(connect):
    depth = np.tile(np.array([0, np.nan, 1, 3], np.float32), (2, 50, 1))
    client = connect(potato.from_episodes([potato.Episode("0", fps=10, streams={"depth": depth})]))
    camera = client.get("/api/camera?episode=0&stream=depth").json()
    shown = [f"#{bytes(pixel).hex()}" for pixel in image(client, episode=0, stream="depth", frame=1)[0]]
    assert camera["scale"] == [1, 3]
    assert shown == ["#000000", "#000000", camera["colours"][0], camera["colours"][-1]]


def test_media_serves_no_other_file(connect, tmp_path):
    (tmp_path / "private.txt").write_text("not for the page")
    client = connect(write_manifest(tmp_path / "one", streams=[{"name": "top", "url": "../private.txt"}]))
    replies = [
        client.get("/media", params={"episode": 0, "stream": name})
        for name in ("top", "../private.txt", "episode.json")
    ]
    assert [reply.status_code for reply in replies] == [422, 404, 404]
    assert not any("not for the page" in reply.text for reply in replies)
    assert client.get("/static/%2e%2e/app.py").status_code == 404


def test_a_url_in_a_request_is_not_fetched(connect, capture, web, tmp_path):
    with web.proxied() as (remote, proxy):
        url = remote.upload(write_numbered_video(tmp_path / "a.mp4", 2))
        assert connect(capture).get("/media", params={"episode": 0, "stream": url}).status_code == 404
        assert not proxy.requests


def test_credentials_stay_in_the_server(connect, web, tmp_path):
    url = web.upload(write_numbered_video(tmp_path / "a.mp4", 2)).replace("://", "://ada:hunter2@")
    streams = [{"name": "top", "url": url}, {"name": "gone", "url": f"{url}.mp4"}]
    client = connect(
        write_manifest(tmp_path / "one", streams=streams, metadata={"from": [f"see {url}?key=hunter2 too"]})
    )
    asked = ["dataset?", "episodes?", "episode?", "camera?stream=top&", "camera?stream=gone&"]
    replies = [client.get(f"/api/{one}episode=0") for one in asked]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 200, 422]
    assert not any("hunter2" in reply.text for reply in replies)


def test_foreign_hosts_and_origins_are_refused(connect, capture, labels):
    client = connect(capture)
    for host, status in {
        "example.test": 403,
        "127.0.0.1.example.test": 403,
        "localhost:9": 200,
        "[::1]:9": 200,
    }.items():
        assert client.get("/api/dataset", headers={"Host": host}).status_code == status
    for origin in ("http://example.test", "null", "http://127.0.0.1:9"):
        assert put(client, {"note": "x"}, {"Origin": origin}).status_code == 403
    assert client.get("/api/dataset", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert not labels.exists()
    assert put(client, {"note": "x"}, {"Origin": str(client.base_url).rstrip("/")}).status_code == 200


def test_another_host_needs_the_token(serve, capture, monkeypatch):
    class Outward(socket.socket):
        """Listens on loopback, and says that it does not."""

        def getsockname(self):
            return "0.0.0.0", super().getsockname()[1]

    listener = Outward(fileno=socket.create_server(("127.0.0.1", 0)).detach())
    monkeypatch.setattr(server, "_listen", lambda host, port: listener)
    url = httpx.URL(serve(capture, host="0.0.0.0").url).copy_with(host="127.0.0.1")
    with httpx.Client(trust_env=False, verify=False, follow_redirects=True) as client:
        for path in ("/", "/?token=wrong", "/api/dataset", "/static/js/main.js", "/media"):
            assert client.get(url.join(path)).status_code == 401
        assert "token" not in str(client.get(url).raise_for_status().url)
        assert client.get(url.join("/api/dataset")).json()["count"] == 3


def test_edits_that_do_not_fit_are_refused(connect, capture, labels):
    client = connect(capture)
    assert "goes past" in put(client, {"phases": [{"name": "a", "start": 0, "stop": 5}]}).json()["refused"]["0"]
    assert put(client, {"verdict": "maybe"}).status_code == 400
    assert "restarted" in put(client, {"note": "x"}, run="an earlier one").text
    assert "trimmed" in put(connect(potato.open(capture).trim(1)), {"note": "x"}).text
    assert not labels.exists()


def test_an_items_file_labels_the_stored_episode(connect, capture, tmp_path, labels):
    rows = [{"source": str(capture), "episode": key} for key in ("demo_0", "demo_2")]
    (tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    items = potato.open_items(tmp_path / "items.jsonl", source_field="source", episode_field="episode")
    put(connect(items), {"verdict": "keep"}).raise_for_status()
    assert list(LabelFile(labels).read()) == [(str(capture), "demo_2")]


def test_a_labels_file_that_vanishes_loses_nothing(connect, capture, labels):
    LabelFile(labels).edit((str(capture), "demo_0"), Label(), Label(note="earlier"))
    client = connect(capture)
    shutil.rmtree(labels.parent)
    shown = client.get("/api/label", params={"episode": 0}).json()
    assert (shown["label"], f"{labels} has been removed" in shown["notice"]) == ({"note": "earlier"}, True)
    assert put(client, {"note": "later"}).json()["notice"] is None
    assert [label.note for label in LabelFile(labels).read().values()] == ["earlier", "later"]


def test_a_label_whose_episode_is_gone_is_told(serve, capture, labels):
    LabelFile(labels).edit((str(capture), "demo_9"), Label(), Label(note="earlier"))
    with pytest.warns(potato.PotatoWarning, match="does not have.*demo_9"):
        serve(capture)


def test_labels_stay_outside_the_dataset(serve, shared_video, monkeypatch):
    monkeypatch.chdir(shared_video / "meta")
    assert serve(shared_video, labels=None).labels_url == str(shared_video.parent / "potato-labels.jsonl")
    with pytest.raises(potato.OptionError, match="is inside"):
        Viewer(potato.open(shared_video), labels="mine.jsonl")


def test_a_port_in_use(serve, capture, labels):
    port = httpx.URL(serve(capture).url).port
    assert "Choose another" in run_cli("view", capture, "--port", port, "--labels", labels, status=2).stderr


def test_the_command_names_the_missing_package(capture, monkeypatch):
    monkeypatch.setitem(sys.modules, "potato_viewer", None)
    assert re.search("Install potato-viewer: .*pip install", run_cli("view", capture, status=2).stderr)


def test_the_command_serves_until_ctrl_c(capture, tmp_path):
    command = [sys.executable, "-m", "potato_core", "view", capture, "--no-browser", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        command, cwd=tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **pipes
    ) as process:
        try:
            reply = httpx.get(process.stdout.readline().strip() + "api/dataset", trust_env=False, timeout=60)
        finally:
            process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert "Traceback" not in said
    assert f"{tmp_path / 'potato-labels.jsonl'} does not exist, so the first label starts a new file" in said
    assert (process.returncode, reply.json()["labels_url"]) == (0, str(tmp_path / "potato-labels.jsonl"))
