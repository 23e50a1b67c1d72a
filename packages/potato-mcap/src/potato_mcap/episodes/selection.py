"""Deciding from the index which topics are read, and as what."""

from typing import NamedTuple

import numpy as np

from potato_mcap.message_kinds import CALIBRATIONS, CAMERAS, LISTED_ONLY, TRANSFORMS, short_type
from potato_mcap.messages.decoder import UnreadableError
from potato_mcap.recording import Recording, Topic

#: The names under which recorders keep the instruction, as a topic or as a key of metadata.
TASK_NAMES = ("task", "instruction", "language_instruction", "task_description", "prompt", "operator_prompt")
_LARGE_BYTES = 64 << 10
_ON_REQUEST = "name it in the option topics to read it"


class TopicChoice(NamedTuple):
    signals: list[Topic]
    cameras: list[Topic]
    transforms: list[Topic]
    #: The topics that may give the instruction.
    tasks: list[Topic]
    #: Robot descriptions.
    documents: list[Topic]
    #: Why each other topic is not read, by its name as recorded.
    unread: dict[str, str]


def select_topics(recording: Recording) -> TopicChoice:
    options, found = recording.options, TopicChoice([], [], [], [], [], {})
    named = {recording.topic(name, "topics").original for name in options.topics or ()}
    names_transforms = any(short_type(recording.topics[name].type) in TRANSFORMS for name in named)
    for topic in recording.topics.values():
        kind, is_named = short_type(topic.type), topic.original in named
        if not len(topic.places):
            found.unread[topic.original] = "it has no messages"
        elif _is_task(topic, options.instruction) and (options.instruction or not is_named):
            found.tasks.append(topic)
        elif kind == "String" and topic.name.rpartition("/")[2].startswith("robot_description"):
            found.documents.append(topic)
        elif kind in TRANSFORMS and options.poses and (is_named or not names_transforms):
            found.transforms.append(topic)
        elif reason := _why_unread(topic, is_named, bool(named)) or _why_undecodable(recording, topic):
            found.unread[topic.original] = reason
        else:
            (found.cameras if kind in CAMERAS else found.signals).append(topic)
    recording.require_distinct([topic.name for topic in (*found.signals, *found.cameras)], "topics")
    return found


def _is_task(topic: Topic, instruction: str | None) -> bool:
    if instruction is not None:
        return topic.name == instruction.removeprefix("/")
    return short_type(topic.type) == "String" and topic.name.rpartition("/")[2] in TASK_NAMES


def _why_unread(topic: Topic, is_named: bool, has_list: bool) -> str | None:
    kinds = {short_type(one.channel.type).replace("tfMessage", "TFMessage") for one in topic.publishers}
    kind = short_type(topic.type)
    if len(kinds) > 1:
        return f"its publishers have different types: {', '.join(sorted(kinds))}"
    if kind in TRANSFORMS:
        return "transforms are read with the option poses"
    if is_named:
        return None
    if kind in CALIBRATIONS:
        return "calibration goes in its camera's metadata"
    if has_list:
        return "the option topics does not name it"
    if kind in LISTED_ONLY:
        return f"its type is not read by default; {_ON_REQUEST}"
    if kind not in (*CAMERAS, "JointTrajectory") and np.median(topic.places["size"]) > _LARGE_BYTES:
        return f"its messages are large; {_ON_REQUEST}"
    return None


def _why_undecodable(recording: Recording, topic: Topic) -> str | None:
    try:
        for publisher in topic.publishers:
            recording.decoder(publisher.channel)
    except UnreadableError as error:
        return str(error)
    return None
