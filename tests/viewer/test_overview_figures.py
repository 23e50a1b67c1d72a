"""What the server gives the overview, and whether its export command writes what the page lists."""

import shlex
import time

import numpy as np
import pytest

import potato_core as potato
from potato_core.cli import parsing
from potato_core.cli.commands import view
from potato_core.labels.file import LabelFile
from potato_core.labels.label import Label
from tests.support.cli import run_cli
from tests.viewer.demos import SHORT, SPIKED, write_demos


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    return write_demos(tmp_path_factory.mktemp("demos") / "my demos")


@pytest.fixture
def view_checked(connect, checking_here):
    """Takes the words of `potato view`, and waits for the check."""

    def start(*words):
        arguments = parsing.parse("view", list(map(str, words)))
        dataset = view._open(arguments)
        client = connect(dataset, checked=True, source_arguments=view._source_arguments(arguments))
        while client.get("/api/episodes").json()["status"]["state"] == "working":
            time.sleep(0.02)
        return client

    return start


def get(client, path, **parameters):
    return client.get(f"/api/{path}", params=parameters).raise_for_status().json()


def positions(client, **query):
    return [row["position"] for row in get(client, "episodes", **query)["rows"]]


def label(client, by_position, run=None):
    edits = [{"position": position, "before": {}, "after": after} for position, after in by_position.items()]
    return client.put("/api/labels", json={"edits": edits, "run": run or get(client, "dataset")["run"]})


def test_an_expression_sees_findings_measures_and_labels(view_checked, demos):
    client = view_checked(demos)
    label(client, {1: {"verdict": "keep"}, 2: {"corrected_instruction": "bow"}})
    assert positions(client, where="signal-spike or length < 10") == [SPIKED, SHORT]
    assert positions(client, where="verdict = 'keep' or task = 'bow'") == [1, 2]
    assert positions(client, sort="peak_speed", descending="")[0] == SPIKED
    assert "path_length" in client.get("/api/episodes?where=path_lenght>1").json()["error"]
    assert "Check images" in client.get("/api/episodes?where=camera-dark").json()["error"]


def test_each_bin_holds_the_episodes_that_its_range_selects(view_checked, demos):
    client = view_checked(demos)
    histograms = get(client, "overview", where="position < 6")["histograms"]
    assert {"length", "path_length", "peak_speed"} <= {one["name"] for one in histograms}
    for one in histograms:
        assert sum(one["listed"]) <= 6
        for place in np.flatnonzero(one["all"][:-1]):
            below = positions(client, where=f"{one['name']} < {one['edges'][place + 1]}")
            assert len(below) == sum(one["all"][: place + 1])


def test_a_curve_keeps_a_spike(connect):
    values = np.zeros(10_000)
    values[7_001] = 9
    episodes = [potato.Episode("0", fps=10, signals={"x": values}), potato.Episode("1", fps=10, signals={"y": [1]})]
    reply = connect(potato.from_episodes(episodes)).get("/api/curves?episodes=0,1&signal=x&component=0")
    spiked, lacking = np.frombuffer(reply.content, np.float32).reshape(2, -1)
    assert (spiked[1:].max(), round(spiked[1:].argmax() / spiked[0], 1), lacking[0]) == (9, 0.7, 0)


def test_the_neighbour_of_an_episode_that_has_left_the_list(connect, demos):
    client = connect(demos)
    label(client, {4: {"verdict": "keep"}, 5: {"note": "x"}})
    assert get(client, "neighbour", show="unlabelled", episode=4)["position"] == 6
    assert get(client, "neighbour", show="unlabelled", episode=5, above="")["position"] == 3
    assert get(client, "neighbour", episode=11) is None


def test_one_edit_that_clashes_does_not_hold_up_the_others(connect, demos, labels):
    client = connect(demos)
    label(client, {1: {"verdict": "keep"}})
    assert list(label(client, {at: {"verdict": "reject"} for at in range(3)}).json()["refused"]) == ["1"]
    assert [one.verdict for one in LabelFile(labels).read().values()] == ["keep", "reject", "reject"]


def test_only_a_restart_on_the_same_episodes_takes_an_open_page_s_edits(connect, demos):
    identity, edit = get(connect(demos), "identity"), {0: {"verdict": "keep"}}
    assert "restarted" in label(connect(potato.open(demos)[1:]), edit, identity).json()["error"]
    assert label(connect(demos), edit, identity).json()["refused"] == {}


@pytest.mark.parametrize(
    ("options", "said", "query", "wanted"),
    [
        ([], {1: {"verdict": "reject"}}, {"where": "position < 4 and task = 'wave'"}, [0, 2, 3]),
        ([], {}, {"where": "position < 2 and verdict != 'reject'"}, [0, 1]),
        ([], {}, {"search": "take_1"}, [1, 10, 11]),
        ([], {0: {"note": "x"}}, {"show": "unlabelled"}, list(range(1, 12))),
        ([], {SHORT: {"corrected_instruction": "bow"}}, {"where": "episode-short"}, [SHORT]),
        (["--exclude=0-8", "--source-fps=10"], {}, {"where": "position > 0"}, [10, 11]),
    ],
)
def test_the_command_exports_what_is_listed(view_checked, demos, labels, tmp_path, options, said, query, wanted):
    LabelFile(labels).edit(("/another/dataset", "none"), Label(), Label(note="not about this one"))
    client = view_checked(demos, *options)
    label(client, said)
    export = get(client, "export", format="manifest", **query)
    run_cli(*shlex.split(export["command"])[1:], "--workers", 1)
    written, source = potato.open(tmp_path / "my-demos-reviewed"), potato.open(demos)
    assert [one.signals["action"][0][0] for one in written] == [source[at].signals["action"][0][0] for at in wanted]
    assert export["count"] == len(wanted)


def test_ids_that_a_list_would_split_are_quoted(view_checked, tmp_path):
    client = view_checked(write_demos(tmp_path / "odd", 4, "it's,{}"))
    command = get(client, "export", format="manifest", picked="1")["command"]
    assert "1 episode," in run_cli(*shlex.split(command)[1:], "--dry-run", "--workers", 1).stdout


def test_a_view_made_in_python_is_exported_in_python(connect, demos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dataset = potato.open(demos).trim(2)
    exec(
        get(connect(dataset), "export", format="manifest", where="length < 9")["command"],
        {"potato": potato, "dataset": dataset},
    )
    assert [episode.num_frames for episode in potato.open(tmp_path / "my-demos-reviewed")] == [3]


def test_the_command_has_the_store_s_address_and_no_credentials():
    options = ["--storage-option=endpoint_url=http://me:hush@127.0.0.1:9", "--storage-option=secret=hush"]
    words = view._source_arguments(parsing.parse("view", ["s3://lab/a.h5", *options]))
    assert words == ["s3://lab/a.h5", "--storage-option=endpoint_url=http://127.0.0.1:9"]


def test_the_episodes_to_view_are_chosen_by_their_labels(view_checked, demos, labels):
    label(view_checked(demos), {4: {"verdict": "keep"}})
    client = view_checked(demos, "--labels", labels, "--where", "verdict = 'keep'")
    assert [row["id"] for row in get(client, "episodes")["rows"]] == ["take_4"]
