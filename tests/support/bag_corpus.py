"""Comparing recordings with values that the mcap and rosbags libraries measured."""

import json
import os
import re
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import potato_core as potato
from potato_core.plugins import Source
from potato_mcap.options import Options
from potato_mcap.recording import Recording

_ABSENT = [pytest.param("", {}, marks=pytest.mark.skip(reason="POTATO_CORPUS is not set"))]
_FOLDER = Path(os.environ.get("POTATO_CORPUS", ""), "bags")


def bag_cases():
    if not os.environ.get("POTATO_CORPUS"):
        return _ABSENT
    expected = json.loads((_FOLDER / "expected.json").read_text())
    return [pytest.param(f"bags/{one['url']}", one, id=name) for name, one in expected.items()]


def conformance_cases():
    if not os.environ.get("POTATO_CORPUS"):
        return _ABSENT
    return [
        pytest.param(f"bags/conformance/{file.stem}.mcap", json.loads(file.read_text()), id=file.stem)
        for file in sorted(_FOLDER.glob("conformance/*.json"))
    ]


def assert_bag_matches(path, expected):
    topics = expected["topics"]
    has_transforms = any("edges" in one for one in topics.values())
    named = [name for name, one in topics.items() if one.keys() & {"sums", "picture", "first_stamp_ns"}]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        (plain,) = potato.open(path)
        (episode,) = potato.open(path, topics=named or None, poses="all" if has_transforms else None)
    assert all(re.search("ros2.db3, which is missing|option plans", str(one.message)) for one in caught)
    assert bool(caught) == (path.name == "ur10_trajectory")

    listed = plain.metadata["topics"]
    assert set(listed) == set(topics)
    assert sum(one["count"] for one in listed.values()) == expected["message_count"]
    for topic, wanted in topics.items():
        facts = listed[topic]
        assert facts["type"].replace("/msg/", "/") == wanted["type"].replace("/msg/", "/"), topic
        for key in ("count", "first_log_ns", "last_log_ns"):
            assert facts.get(key) == wanted.get(key), (topic, key)
        if not wanted.get("decodable", True):
            assert "nothing defines" in facts["unread"]
        elif "edges" in wanted:
            _assert_transforms(episode, topic, wanted)
        elif "points" in wanted:
            _assert_plan(path, plain, topic, wanted)
        else:
            _assert_topic(episode, topic.removeprefix("/"), wanted)


def _values(episode, name, path):
    """A measured field is a signal, or one component of a signal, or is set aside."""
    path = f"{name}/{path.replace('[]', '').replace('.', '/')}"
    if path in episode.signals:
        return episode.signals.exact(path)[:]
    if path in episode.extras:
        return np.hstack([np.hstack(one) for one in episode.extras.exact(path).read()])
    parent, _, axis = path.rpartition("/")
    return episode.signals.exact(parent)[:][..., "xyzw".index(axis)]


def _assert_sums(values_of, wanted):
    for path, total in wanted.get("sums", {}).items():
        values = np.asarray(values_of(path), np.float64)
        assert values[np.isfinite(values)].sum() == pytest.approx(total, rel=1e-9, abs=1e-9), path
        assert (~np.isfinite(values)).sum() == wanted.get("not_finite", {}).get(path, 0), path


def _assert_topic(episode, name, wanted):
    _assert_sums(lambda path: _values(episode, name, path), wanted)
    if "first_stamp_ns" in wanted:
        stamps = episode.extras.exact(f"{name}/stamp_ns").read()
        assert (stamps[0], stamps[-1]) == (wanted["first_stamp_ns"], wanted["last_stamp_ns"]), name
    for layout in wanted.get("layouts", ()):
        for array, length in zip(("position", "velocity", "effort"), layout["lengths"], strict=True):
            signal = episode.signals.get(f"{name}/{array}")
            found = None if signal is None else (signal.shape, list(signal.names))
            assert found == (((layout["count"], length), layout["names"]) if length else None)
    for joint, total in wanted.get("position_sum_by_joint", {}).items():
        assert episode.series[f"{name}/position.{joint}"].values.sum() == pytest.approx(total, rel=1e-9, abs=1e-9)
    if image := wanted.get("picture"):
        stream = episode.streams.exact(name)
        assert stream[:].shape[:3] == (wanted["count"], image["height"], image["width"])
        sums = image["first_frame_channel_sums"]
        sums = sums * 3 if len(sums) == 1 and stream.dtype == np.uint8 else sums
        tolerance = 1e-3 if image.get("codec") == "JPEG" else 0
        assert stream[0].sum(axis=(0, 1), dtype=np.float64).tolist() == pytest.approx(sums, rel=tolerance)
        assert (stream.modality, stream.unit) == (("depth", "mm") if "depth" in name.lower() else ("color", None))


def _assert_transforms(episode, topic, wanted):
    names = {edge: f"tf/{edge.replace(' -> ', '/')}" for edge in wanted["edges"]}
    fields = episode.extras if topic.endswith("static") else episode.signals
    poses = {edge: np.asarray(fields.exact(name)).reshape(-1, 7) for edge, name in names.items()}
    assert {edge: len(one) for edge, one in poses.items()} == wanted["edges"]
    every = np.vstack(list(poses.values()))
    _assert_sums(lambda path: every[:, "xyzw".index(path[-1]) + 3 * ("rotation" in path)], wanted)


def _assert_plan(path, plain, topic, wanted):
    assert not plain.signals
    assert "plans" in plain.metadata["topics"][topic]["unread"]
    with pytest.warns(potato.PotatoWarning, match="which is missing"):
        (episode,) = potato.open(path, plans="points")
    assert episode.num_frames == wanted["points"]
    _assert_sums(lambda field: _values(episode, topic[1:], field), wanted)


def assert_records_match(path, expected):
    """The payloads of MCAP's conformance files are no messages, so they are compared below the decoders."""
    records = [(one["type"], dict(one["fields"])) for one in expected["records"]]
    of = {kind: [fields for type, fields in records if type == kind] for kind, _ in records}
    dataset = potato.open(path)
    (episode,) = dataset
    counts = Counter(one["channel_id"] for one in of.get("Message", ()))
    topics = {one["topic"]: counts[one["id"]] for one in of.get("Channel", ())}
    assert {name: facts["count"] for name, facts in episode.metadata["topics"].items()} == topics
    kept = [{"name": one["name"], "values": one["metadata"]} for one in of.get("Metadata", ())]
    assert episode.metadata.get("records", []) == kept
    attached = {f"attachments/{one['name']}": bytes(map(int, one["data"])) for one in of.get("Attachment", ())}
    assert {name: extra.read() for name, extra in episode.extras.items()} == attached

    recording, found = Recording("", [Source(path)], None, Options()), {}
    for topic, channel, batch in recording.payloads(list(recording.topics.values())):
        assert (channel.type, channel.definition) == (of["Schema"][0]["name"], bytes(map(int, of["Schema"][0]["data"])))
        for row, start, size, published in zip(
            batch.picks, batch.starts, batch.sizes, batch.publish_times, strict=True
        ):
            found[row] = (topic.times[row], published, batch.buffer[start : start + size])
    messages = sorted(of.get("Message", ()), key=lambda one: int(one["log_time"]))
    wanted = [(int(one["log_time"]), int(one["publish_time"]), bytes(map(int, one["data"]))) for one in messages]
    assert [found[row] for row in sorted(found)] == wanted
