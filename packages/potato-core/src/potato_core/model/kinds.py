"""What a field's values mean over time, as far as its role, names, unit and metadata tell.

Names are matched by word, so `next.reward`, `rewards` and `steps/reward` are all recognised as rewards.
"""

import math
import re
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from potato_core.model.schema import SignalInfo
from potato_core.model.signal import Signal
from potato_core.model.units import full_turn, unit_of

#: The key of a signal's metadata in which a source or a view states the kind, overriding the name.
KIND_KEY = "kind"
#: The key of a signal's metadata that is true once resampling has dropped or repeated rows that may be deltas.
SAMPLED_KEY = "is_sampled"
#: The prefix of the extra that holds the last row of a field with one row more than there are frames.
FINAL_ROW = "final_row/"
#: LeRobot's language column, which repeats at each frame all the persistent messages with their timestamps.
TIMED_MESSAGES = "language_persistent"
# Every episode asks about each of its signals in turn, so a cache with fewer entries than signals would never hit.
_CACHED_SIGNALS = 1 << 15


class _Text(str, Enum):
    """An enum that prints as its value, like the `StrEnum` that Python 3.10 lacks."""

    __str__ = str.__str__


class Kind(_Text):
    #: A value at its frame's time: a position, a measurement, a text.
    POSITION = "position"
    #: A value at its frame's time that is zero at rest.
    VELOCITY = "velocity"
    #: The motion of one step.
    DELTA = "delta"
    #: An action that is not known to be a position, so it may be a delta.
    COMMAND = "command"
    #: A value after its frame's step, such as a next observation.
    NEXT = "next"
    #: The previous step's action, given to a policy as an observation.
    PREVIOUS = "previous"
    REWARD = "reward"
    DISCOUNT = "discount"
    #: The rewards from this frame on.
    RETURN = "return"
    #: The rewards up to this frame.
    TOTAL = "total"
    #: A flag, which may be true for one frame only.
    EVENT = "event"
    #: A flag that says how the episode ended.
    TERMINAL = "terminal"
    #: A frame's index in the episode, or a value derived from it.
    COUNTER = "counter"
    #: Each frame's time, from any origin.
    CLOCK = "clock"


# The kinds that metadata may state. The others follow from a signal's role and name, so a schema is enough for them.
_STATED = (Kind.POSITION, Kind.VELOCITY, Kind.DELTA, Kind.COMMAND, Kind.NEXT)


class Rotation(_Text):
    ANGLE = "angle"
    #: A joint position, which may be an angle or a length. Only its values show which.
    JOINT = "joint"
    QUATERNION = "quaternion"
    ROTATION_VECTOR = "rotation vector"
    NONE = "none"
    UNKNOWN = "unknown"


class ComponentRotation(NamedTuple):
    """The kind of rotation that one component is part of. `turn` is a full turn in its unit, where that is stated."""

    rotation: Rotation
    turn: float | None = None


# The patterns stay text until they are used, since compiling them all would add a twentieth to Potato's start-up.
def _words(alternatives: str) -> str:
    return rf"(?i)(?<![a-z])({alternatives})(?![a-z])"


def _last_part(alternatives: str) -> str:
    return rf"(?i)(^|[./])({alternatives})$"


_RELATIVE = _words("deltas?|rel|relative|diff|residual|dpos|dquat|displacement|offset")
_VELOCITY = _words("q?vel|velocity|velocities|speed|twist")
_ABSOLUTE = _words("q?pos|positions?|abs|absolute")
_GRIPPER = _words("grip|grippers?")
_ONLY_GRIPPER = _last_part("((left|right|open)_)?gripper")
_NEXT = r"(^|[./])next[._/](obs|observations?|states?|images?|qpos|qvel)(?![a-z])"
_TERMINAL = _last_part(
    "(is_)?((episode|ep|task|env)_)?"
    "(dones?|terminals?|terminated|terminations?|truncated|truncations?|timeouts?|success(ful)?|succeeded"
    "|fail(ed|ure)?)(_flag)?|terminate_episode|episode_(end|over)|end_of_episode"
)
# Replay buffers' bootstrap mask, which multiplies the next state's value and is 0 where the episode ended.
_NOT_DONE = _last_part("masks|not_dones?")
_PREVIOUS_ACTION = r"((^|[./])(prev|previous|last)_|^(obs|observations?)[./])act(ions?)?$"
_COUNTER = _last_part("(frame|step|time_?step)(_?(index|idx|id|num|number|count))?|elapsed_steps|is_first|is_last")
_BY_NAME = {
    Kind.TOTAL: _last_part("(cumulative|accumulated|total|episode)_(reward|return)s?"),
    Kind.RETURN: _last_part("(mc_|discounted_)?returns?|(return|reward)s?_to_go|rtg"),
    Kind.DISCOUNT: _last_part("discounts?"),
    Kind.REWARD: _last_part(r"(\w+_)?rewards?|rews?|rewards?_(dense|sparse|shaped|ctrl|dist|task)"),
}
# A boolean array wider than this is a mask, not a set of flags.
_MAX_FLAGS = 64

_ANGLE = _words("roll|pitch|yaw|euler|rpy|theta|heading|angles?")
_JOINT = _words("qpos|joints?|motor|shoulder|elbow|wrist|waist")
_QUATERNION = _words("d?quat|quaternions?|q[xyzw]")
_ROTATION_VECTOR = _words("rotvec|rot_vec|rotation_vector|axis_?angle|ee_ori")
_CONVERTED = r"(q[xyzw]|rotvec_[xyz]|euler_\w{3}_[012]|rot_[012]{2})(_deg)?$"
_ORIENTATION = _words("ori|orientations?|rot|rotations?")
_LINEAR = r"(?i)(^|[._/])[xyz]$|(?<![a-z])(grip|gripper|width|xyz|(eef?|tcp)_pos)(?![a-z])"
_RATE = _words("q?vel|velocity|velocities|speed|twist|rate|effort|torques?|forces?|sin|cos")


def is_next_name(name: str) -> bool:
    """Whether a signal, camera or extra of this name is an observation one step later."""
    return re.search(_NEXT, name) is not None


def is_gripper(name: str) -> bool:
    return re.search(_GRIPPER, name) is not None


def is_converted_rotation(name: str) -> bool:
    """Whether a component has one of the names that `with_rotation` gives."""
    return re.search(_CONVERTED, name) is not None


def is_rate(name: str) -> bool:
    """Whether a component is a velocity, a force or similar. That rules out a rotation, whatever else its name says."""
    return re.search(_RATE, name) is not None


def kind_of(signal: Signal) -> Kind:
    """
    >>> kind_of(Signal("next.reward", [0.0], role="reward")).value, kind_of(Signal("u", [0.0], role="action")).value
    ('reward', 'command')
    """
    if (stated := signal.metadata.get(KIND_KEY)) in _STATED and signal.content == "number":
        return Kind(stated)
    return _kind(signal.name, signal.role, signal.dtype.kind, math.prod(signal.row_shape), signal.names)


def kind_in_schema(info: SignalInfo) -> Kind:
    """The kind implied by a signal's name, role and dtype. Unlike `kind_of`, it cannot see one stated in metadata."""
    number = "O" if info.dtype in ("text", "bytes") else np.dtype(info.dtype).kind
    return _kind(info.name, info.role, number, math.prod(info.row_shape), info.names)


@lru_cache(maxsize=_CACHED_SIGNALS)
def _kind(name: str, role: str, number: str, width: int, components: tuple[str, ...] | None) -> Kind:
    if is_next_name(name):
        return Kind.NEXT
    if number not in "biuf":
        return Kind.POSITION
    if width == 1 and (kind := _kind_of_scalar(name, role, number)):
        return kind
    if role == "action":
        return Kind.EVENT if number == "b" else _kind_of_action(name, components)
    if re.search(_PREVIOUS_ACTION, name):
        return Kind.PREVIOUS
    if role == "reward" and number == "b":
        return Kind.TERMINAL
    if role == "flag" or (number == "b" and width <= _MAX_FLAGS):
        return Kind.EVENT
    if role in ("reward", "other") and (named := [kind for kind, names in _BY_NAME.items() if re.search(names, name)]):
        return named[0]
    return Kind.REWARD if role == "reward" else Kind.POSITION


def _kind_of_scalar(name: str, role: str, number: str) -> Kind | None:
    if re.search(_TERMINAL, name):
        return Kind.TERMINAL
    if re.search(_NOT_DONE, name) and role == "other" and number != "b":
        return Kind.DISCOUNT
    if re.search(_COUNTER, name) or (role, name) == ("index", "timestamp"):
        return Kind.COUNTER
    return Kind.CLOCK if role == "index" and name.startswith("timestamps") and number != "b" else None


def _kind_of_action(name: str, components: Sequence[str] | None) -> Kind:
    labels = [f"{name}.{component}" for component in components] if components else [name]
    # Some recorders, DROID's among them, call a scaled delta a velocity.
    relative = {label for label in labels if re.search(_RELATIVE, label) or re.search(_VELOCITY, label)}
    if relative:
        return Kind.DELTA if all(label in relative or is_gripper(label) for label in labels) else Kind.COMMAND
    is_absolute = all(re.search(_ABSOLUTE, label) or re.search(_ONLY_GRIPPER, label) for label in labels)
    return Kind.POSITION if is_absolute else Kind.COMMAND


def kind_as_action(signal: Signal) -> Kind:
    """The kind that a signal has once it is made the action. A measurement is a position unless named as a delta."""
    kind = kind_of(signal.replace(role="action"))
    is_measured = signal.role == "state" or (signal.role == "observation" and "act" not in signal.name)
    return Kind.POSITION if kind is Kind.COMMAND and is_measured and KIND_KEY not in signal.metadata else kind


def outlasts_a_cut(signal: Signal) -> bool:
    """Whether a signal's last value stays true in later frames. That is not so for rewards, end flags and deltas."""
    is_step = kind_as_action(signal) is Kind.DELTA and not is_rate(signal.name)
    return not is_step and kind_of(signal.replace(role="other")) not in (Kind.REWARD, Kind.TERMINAL)


def with_kind(kind: Kind, metadata: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Signal metadata that states the kind explicitly, so that it survives a rename."""
    return {**(metadata or {}), KIND_KEY: kind.value}


@lru_cache(maxsize=_CACHED_SIGNALS)
def components_of(
    name: str, width: int, names: tuple[str, ...] | None, unit: str | None
) -> tuple[ComponentRotation, ...]:
    """Which components of a signal are rotations. The components of a quaternion or rotation vector are adjacent.

    >>> [one.rotation.value for one in components_of("state", 3, ("x", "yaw", "mode"), None)]
    ['none', 'angle', 'unknown']
    """
    found = []
    for label, usual in zip(names or [""] * width, _usual_rotations(name, width), strict=True):
        own = unit_of(label, unit)
        turn = full_turn(own)
        rotation = _rotation_named(label)
        is_overruled = rotation is Rotation.UNKNOWN or usual in (Rotation.QUATERNION, Rotation.ROTATION_VECTOR)
        # After `with_rotation`, the signal's name may still refer to the old form, so the component's name wins.
        if is_overruled and not is_converted_rotation(label):
            rotation = usual
        if turn and rotation in (Rotation.UNKNOWN, Rotation.JOINT):
            rotation = Rotation.ANGLE
        elif own and not turn and rotation in (Rotation.UNKNOWN, Rotation.JOINT):
            rotation = Rotation.NONE
        found.append(ComponentRotation(rotation, turn))
    return tuple(found)


def _usual_rotations(name: str, width: int) -> list[Rotation]:
    if width == 6 and name.endswith("cartesian_position"):
        # DROID's pose, under every format's spelling.
        return [Rotation.NONE] * 3 + [Rotation.ANGLE] * 3
    if width % 4 == 0 and width % 3 and re.search(_ORIENTATION, name):
        return [Rotation.QUATERNION] * width
    return [_rotation_named(name)] * width


def _rotation_named(label: str) -> Rotation:
    if re.search(_RATE, label):
        return Rotation.NONE
    if re.search(_QUATERNION, label):
        return Rotation.QUATERNION
    if re.search(_ROTATION_VECTOR, label):
        return Rotation.ROTATION_VECTOR
    if re.search(_JOINT, label) and not is_gripper(label):
        return Rotation.JOINT
    if re.search(_ANGLE, label):
        return Rotation.ANGLE
    return Rotation.NONE if re.search(_LINEAR, label) and not re.search(_ORIENTATION, label) else Rotation.UNKNOWN
