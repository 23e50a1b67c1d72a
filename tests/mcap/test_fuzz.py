"""Whatever the bytes, the outcome is data or a `PotatoError`."""

import functools
import json
import struct
import tempfile
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2
from hypothesis import given
from hypothesis import strategies as st
from mcap.writer import CompressionType, Writer
from mcap_protobuf.schema import build_file_descriptor_set

import potato_core as potato
from tests.accidents.judge import observe
from tests.accidents.test_fuzz import EDITS, VALUES
from tests.accidents.uses import Subject, reading
from tests.mcap import test_cameras as cameras
from tests.mcap.test_signals import hands, trajectory
from tests.mcap.test_time import ARM
from tests.support import bags, teleop

pytestmark = pytest.mark.slow

PLAIN = {"compression": CompressionType.NONE, "enable_crcs": False}
OPTIONS = [{}, {"poses": "all,base:tool", "plans": "points"}, {"clock": "header", "cut_at": "/task"}]
TYPES = ["JointState", "JointTrajectory", "Float64MultiArray", "Image", "CompressedImage", "TFMessage", "String"]


@functools.cache
def messages():
    layout = {"dim": [{"size": 2, "stride": 4}, {"size": 2, "stride": 2}]}
    depth = struct.pack("<iff", 0, 1, 2) + cameras.rvl(cameras.DEPTH)
    return [
        *teleop.take_messages(0.13, schedule={teleop.FOLLOWER: (20, 0, 0)}),
        *hands(),
        *ARM[:4],
        *(trajectory(n, "ab", [(0, [1, 2]), (1, [3, 4])]) for n in range(2)),
        bags.Message("/m", 0, "std_msgs/msg/Float64MultiArray", {"layout": layout, "data": range(4)}),
        bags.Message("/raw/camera_info", 0, "sensor_msgs/msg/CameraInfo", {"d": [], "D": []}),
        *(cameras.image(cameras.RGB, "rgb8", "/raw/image", seconds=n) for n in range(2)),
        bags.compressed_image("/depth", 0, depth, "32FC1; compressedDepth rvl"),
        *cameras.video("h264", cameras.packets("h264", 3)),
    ]


class Bag(Subject):
    def dataset(self):
        return potato.open(self.path, **self.outputs)


def assert_data_or_refusal(write, options):
    with tempfile.TemporaryDirectory() as folder:
        assert (crash := observe(reading, Bag(write(Path(folder, "a.mcap")), options)).crash) is None, crash


def edited(data, edits):
    changed = bytearray(data)
    for place, new in edits if data else ():
        start = place * 7919 % len(data)
        changed[start : start + len(new)] = new
    return bytes(changed)


def saved(path, data):
    path.write_bytes(data)
    return path


CONTAINERS = {
    "mcap": lambda path: bags.write_mcap(path, messages(), chunk_size=2000, attachments={"a": b"b"}, **PLAIN),
    "unindexed mcap": lambda path: bags.write_mcap(path, messages(), use_chunking=False, **PLAIN),
    "ros1": lambda path: bags.write_ros1(path, messages(), chunk_size=2000),
    "sqlite3": lambda path: next(bags.write_ros2(path, messages()).glob("*.db3")),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_any_bytes_in_a_file(tmp_path, name):
    sound = CONTAINERS[name](tmp_path / "sound").read_bytes()

    @given(EDITS, st.none() | st.integers(0, len(sound)), st.sampled_from(OPTIONS))
    def holds(edits, length, options):
        assert_data_or_refusal(lambda path: saved(path, edited(sound, edits)[:length]), options)

    holds()


@given(st.data(), EDITS, st.sampled_from(OPTIONS))
def test_any_bytes_in_a_message(data, edits, options):
    chosen = messages()[data.draw(st.integers(0, len(messages()) - 1))]

    def encode(message):
        return edited(bags.serialise(message), edits if message is chosen else ())

    assert_data_or_refusal(lambda path: bags.write_mcap(path, messages(), encode=encode), options)


@given(st.data(), st.sampled_from(OPTIONS))
def test_any_words_in_a_definition(data, options):
    type = data.draw(st.sampled_from(sorted({one.type for one in messages()})))
    words = bags.typestore().generate_msgdef(type, ros_version=2)[0].replace("\n", " \n ").split(" ")
    others = st.sampled_from([*words, "string", "bool[]", "float32", "uint8[4]", "struct ", "{", ";", "x"])
    for _ in range(data.draw(st.integers(1, 2))):
        words[data.draw(st.integers(0, len(words) - 1))] = data.draw(others)
    definitions = {type: " ".join(words).replace(" \n ", "\n")}
    assert_data_or_refusal(lambda path: bags.write_mcap(path, messages(), definitions=definitions), options)


def write_payloads(path, topic, type, encoding, schema, payloads):
    with path.open("wb") as file:
        writer = Writer(file)
        writer.start()
        channel = writer.register_channel(topic, encoding, writer.register_schema(type, encoding, schema))
        for time, payload in enumerate(payloads):
            writer.add_message(channel, time, payload, time)
        writer.finish()
    return path


def _places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from _places(inner)


@given(st.data(), st.sampled_from(TYPES), st.sampled_from(OPTIONS))
def test_any_value_in_a_json_message(data, type, options):
    sound = next(one for one in messages() if one.type.endswith(f"/{type}"))
    documents = json.loads(json.dumps([sound.fields] * 2, default=list))
    owner, key = data.draw(st.sampled_from(list(_places(documents))[:60]))
    owner[key] = data.draw(VALUES)
    payloads = [json.dumps(one).encode() for one in documents]
    assert_data_or_refusal(lambda path: write_payloads(path, sound.topic, sound.type, "json", b"", payloads), options)


@given(EDITS, st.booleans())
def test_any_bytes_in_protobuf(edits, in_schema):
    message = descriptor_pb2.DescriptorProto(name="a", field=[{"name": "b", "number": 2}], nested_type=[{"name": "c"}])
    schema, payload = build_file_descriptor_set(type(message)).SerializeToString(), message.SerializeToString()
    schema, payload = (edited(schema, edits), payload) if in_schema else (schema, edited(payload, edits))
    name = message.DESCRIPTOR.full_name
    assert_data_or_refusal(lambda path: write_payloads(path, "/p", name, "protobuf", schema, [payload]), {})
