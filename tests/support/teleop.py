"""Takes of a teleoperated arm, written by the `mcap` library. Every value and image tells when it was logged."""

import io

import numpy as np
from PIL import Image

from tests.support import bags
from tests.support.numbered_frames import frame_number, numbered_frame

JOINTS = ("waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate", "gripper")
FOLLOWER, LEADER = "/follower/joint_states", "/leader/joint_states"
TOP, WRIST = "/cameras/top/image_raw/compressed", "/cameras/wrist/image_raw/compressed"
TASK = "fold the towel"
#: For each topic: its rate, when it first speaks, and how long after its stamp a message is logged.
SCHEDULE = {FOLLOWER: (100, 0.0, 0.001), LEADER: (50, 0.043, 0.002), TOP: (30, 0.105, 0.03), WRIST: (30, 0.121, 0.02)}
_LEAD = 0.05


def positions(seconds, is_leader=False):
    """The joints in a message that was logged at this time. The leader is a little ahead."""
    return (np.asarray(seconds)[..., None] + _LEAD * is_leader) / 100 + np.arange(len(JOINTS)) / 10


def joint_seconds(values, is_leader=False):
    """When the messages with these positions were logged, from the start of their take."""
    return np.asarray(values, np.float64)[..., 0] * 100 - _LEAD * is_leader


def image_seconds(image):
    """When this image was logged, to the millisecond. It starts again after 65 seconds."""
    return frame_number(image) / 1000


def jpeg(seconds, height=48, width=64):
    Image.fromarray(numbered_frame(round(seconds * 1000), height, width)).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def take_messages(seconds=2.0, *, schedule=None, silent=None, task=TASK, image=jpeg, offset=0.0):
    """`schedule` changes some topics' entries, and None leaves one out. `silent` has a dropout (start, stop) by topic.

    `image` makes a JPEG file from a time. `offset` moves the whole take later, without changing its values.
    """
    times = [
        (first + number / rate, topic, delay)
        for topic, entry in (SCHEDULE | (schedule or {})).items()
        if entry is not None
        for rate, first, delay in [entry]
        for number in range(int((seconds - first) * rate) + 1)
    ]
    if task:
        yield bags.text("/task", offset, task)
    for time, topic, delay in sorted(times):
        start, stop = (silent or {}).get(topic, (0, 0))
        if start <= time < stop:
            continue
        if "image" in topic:
            yield bags.compressed_image(topic, offset + time, image(time), delay=delay)
        else:
            more = {} if topic == LEADER else {"velocity": [0.01] * len(JOINTS), "effort": [np.nan] * len(JOINTS)}
            yield bags.joint_state(topic, offset + time, JOINTS, positions(time, topic == LEADER), delay, **more)


def write_take(path, seconds=2.0, chunk_size=64 << 10, **options):
    """`options` are those of `take_messages`."""
    return bags.write_mcap(path, take_messages(seconds, **options), chunk_size=chunk_size)


def write_takes(folder, lengths=(2.0, 1.5, 2.5), **options):
    """`take_0.mcap` and so on, with these lengths in seconds, a minute apart."""
    for number, seconds in enumerate(lengths):
        write_take(folder / f"take_{number}.mcap", seconds, offset=60.0 * number, **options)
    return folder
