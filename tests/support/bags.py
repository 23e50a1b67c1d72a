"""Writing recordings with the makers' libraries: rosbags serialises, and mcap or rosbags writes the container."""

import functools
from typing import NamedTuple

import numpy as np
from mcap.writer import Writer
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

#: A date in 2025, where float64 seconds would lose the last digits.
START_NS = 1_750_000_000_123_456_789
JOINT_STATE = "sensor_msgs/msg/JointState"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
STRING = "std_msgs/msg/String"
CUSTOM_TYPES = {
    "foxglove_msgs/msg/CompressedVideo": "builtin_interfaces/Time timestamp\nstring frame_id\n"
    "uint8[] data\nstring format",
    "lab/msg/Finger": "uint8 id\nfloat32[] pads",
    "lab/msg/Hand": "uint8 OPEN=1  # a constant\nstd_msgs/Header header\nbool is_closed\nstring mode\nint16[2] limits\n"
    "geometry_msgs/Pose pose\nFinger[] fingers\nfloat64[] contacts",
    "lab/msg/Motors": "string[] joint_names\nfloat64[] q\nfloat64[] kp\nfloat64[3] gravity",
    "lab/msg/InterfaceValue": "string[] interface_names\nfloat64[] values",
    "lab/msg/DynamicJointState": "string[] joint_names\nInterfaceValue[] interface_values",
    "lab/msg/Command": "string name\nfloat32 cmd",
}


class Message(NamedTuple):
    topic: str
    #: The log time, from `START_NS`.
    seconds: float
    type: str
    #: Fields that are left out are zero or empty.
    fields: dict


def nanoseconds(seconds):
    return START_NS + round(seconds * 1e9)


def stamp(seconds):
    return dict(zip(("sec", "nanosec"), divmod(nanoseconds(seconds), 10**9), strict=True))


def header(seconds, frame_id=""):
    return {"stamp": stamp(seconds), "frame_id": frame_id}


def joint_state(topic, seconds, names, position, delay=0.0, **more):
    fields = {"header": header(seconds - delay), "name": list(names), "position": position, **more}
    return Message(topic, seconds, JOINT_STATE, fields)


def compressed_image(topic, seconds, data, format="rgb8; jpeg compressed bgr8", delay=0.0):
    return Message(
        topic, seconds, COMPRESSED_IMAGE, {"header": header(seconds - delay), "format": format, "data": data}
    )


def text(topic, seconds, data):
    return Message(topic, seconds, STRING, {"data": data})


@functools.cache
def typestore(is_ros1=False):
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    more = {"tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms"} if is_ros1 else {}
    for name, definition in (CUSTOM_TYPES | more).items():
        store.register(get_types_from_msg(definition, name))
    return store


def _built(store, type, given):
    return store.types[type](**{name: _value(store, kind, given.get(name)) for name, kind in store.fielddefs[type][1]})


def _value(store, kind, given):
    node, detail = kind
    if node == Nodetype.NAME:
        return _built(store, detail, given or {})
    if node == Nodetype.BASE:
        return given if given is not None else "" if detail[0] == "string" else 0
    inner, length = detail
    given = [0] * length * (node == Nodetype.ARRAY) if given is None else given
    if inner[0] == Nodetype.NAME or inner[1][0] == "string":
        return [_value(store, inner, one) for one in given]
    return np.frombuffer(given, np.uint8) if isinstance(given, bytes) else np.asarray(given, inner[1][0])


def serialise(message, is_ros1=False, **options):
    store = typestore(is_ros1)
    built = _built(store, message.type, message.fields)
    return bytes((store.serialize_ros1 if is_ros1 else store.serialize_cdr)(built, message.type, **options))


def write_mcap(path, messages, *, metadata=None, attachments=None, definitions=None, encode=serialise, **settings):
    """In the order given. `definitions` replaces some types' text, and `settings` are the `mcap` writer's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        writer, channels = Writer(file, **settings), {}
        writer.start("ros2")
        for name, values in (metadata or {}).items():
            writer.add_metadata(name, values)
        for message in messages:
            if (key := (message.topic, message.type)) not in channels:
                given = (definitions or {}).get(message.type)
                definition = typestore().generate_msgdef(message.type, ros_version=2)[0] if given is None else given
                language = "ros2idl" if "struct " in definition else "ros2msg"
                schema = writer.register_schema(message.type, language, definition.encode())
                channels[key] = writer.register_channel(message.topic, "cdr", schema)
            time = nanoseconds(message.seconds)
            writer.add_message(channels[key], time, encode(message), time - 1000)
        for name, data in (attachments or {}).items():
            writer.add_attachment(0, 0, name, "text/plain", data)
        writer.finish()
    return path


def write_ros1(path, messages, compression=None, chunk_size=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = chunk_size or writer.chunk_threshold
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    _write(writer, messages, is_ros1=True)
    return path


def write_ros2(folder, messages, storage="SQLITE3", compression=None, custom_data=None):
    """`compression` is FILE or MESSAGE."""
    writer = rosbag2.Writer(folder, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    for key, value in (custom_data or {}).items():
        writer.set_custom_data(key, value)
    _write(writer, messages, is_ros1=False)
    return folder


def _write(writer, messages, is_ros1):
    connections = {}
    with writer:
        for message in messages:
            if (key := (message.topic, message.type)) not in connections:
                connections[key] = writer.add_connection(*key, typestore=typestore(is_ros1))
            writer.write(connections[key], nanoseconds(message.seconds), serialise(message, is_ros1))


#: Each takes a path without a suffix, and messages.
WRITERS = {
    "mcap": lambda path, messages: write_mcap(path.with_suffix(".mcap"), messages),
    "ros1": lambda path, messages: write_ros1(path.with_suffix(".bag"), messages),
    "sqlite3": write_ros2,
}
