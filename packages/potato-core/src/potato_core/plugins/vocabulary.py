"""What the names in a recording mean. Letter case, plurals, and dots in place of slashes make no difference."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import lru_cache

from potato_core.model.signal import Role
from potato_core.model.ticks import named_unit

# Every episode asks about each of its datasets in turn, so a cache with fewer entries than datasets would never hit.
_CACHED_NAMES = 1 << 15


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NO_PLURALS = _words("obs pos qpos dpos abs cos ms ns us fps is axis s des")
_SPELLINGS = {"obs": "observation", "act": "action", "pos": "position", "vel": "velocity", "cmd": "command"}
_SPELLINGS |= {"des": "desired", "tgt": "target", "ref": "desired", "reference": "desired"}
_EXPANSIONS = {"qpos": ("joint", "position"), "qvel": ("joint", "velocity"), "q": ("joint",), "dq": ("velocity",)}

_EPISODE = _words("episode ep demo demonstration traj trajectory trial take run rollout recording session seq sequence")
_STEP = _words("step frame timestep t transition")
_DEVICE = _words(
    "robot arm left right agent cam camera joint motor sensor hand finger gripper leg base wrist head top front ur "
    "axis channel ch imu master puppet leader follower"
)
_AUXILIARY = _words(
    "info meta metadata config stat statistic mean std min max limit name init initial home default calibration next "
    "prev previous last scale offset space dim gain goal kernel bias weight"
)
_IMAGE = _words("image img rgb bgr color colour depth cam camera video pixel vision segmentation seg mask")
_FIELD = _IMAGE | _words("action observation state reward proprio position velocity command timestamp time done")
_COMMAND = _words("action command commanded target desired setpoint ctrl control master leader teleop")
_CARTESIAN = _words("cartesian ee eef tcp end endpose pose tool flange")
_OWN_MOTORS = _words("joint gripper hand finger base")
_ROBOT = _words("joint gripper eef ee tcp effector cartesian proprio puppet follower endpose")
#: If a part's motion is recorded as several quantities, the one with the lowest number here is used.
_QUANTITIES = {
    **dict.fromkeys(("position", "angle", "state", "abs", "absolute"), 0),
    **dict.fromkeys(("delta", "rel", "relative", "raw"), 1),
    **dict.fromkeys(("velocity", "speed", "twist"), 2),
    **dict.fromkeys(("effort", "torque", "force", "current", "wrench", "acceleration", "temperature", "sin", "cos"), 3),
}
_MOTION = _COMMAND | _DEVICE | _ROBOT | _CARTESIAN | {*_QUANTITIES} | _words("quat orientation rot rotation width")
_NOT_MOTION = _words(
    "mask valid index idx prob type mode id timestamp time text label latency delay intervention source status error "
    "battery enabled"
)
_LEADERS = _words("master leader")
_GRIPPERS = _words("gripper hand finger")
_SIDES = _words("left right")
#: Words for who chose an action. If a file has actions from several, it is unknown which one was executed.
_AUTHORS = _words("policy human expert teleop model operator")

_CLOCK = re.compile(
    r"(((sim|wall|ros|system|host|unix|sample|elapsed|robot)_)?(time|stamp|t|ts|date_?time)|(\w+_)?time_?stamp)(_seq)?"
    r"(_(?P<unit>s|sec|second|ms|msec|millisecond|us|usec|microsecond|ns|nsec|nanosecond))?"
)
#: The name of a timestamp's fraction of a second, as in ROS and `timeval`.
_FRACTION = re.compile(r"(?P<clock>(.*[/_])?)(?P<unit>(nano|n|micro|u)(sec|second)|ns|us)")
_SECONDS = ("sec", "second", "s")
_COUNTER = re.compile(r"(\w+_)?(index|idx|id)|(time_?)?step|frame|(nano|n)?sec")
_FLAG = re.compile(
    r"(is_)?(done|terminal|terminated|termination|truncated|truncation|timeout|success|fail|first|last|reset)"
)
_FRAME_NAME = re.compile(
    r"((?P<word>frame|step|timestep|t|image|img|rgb|bgr|colou?r|depth)[_ -]?)?"
    r"(?P<number>[0-9]+(\.[0-9]+)?)(\.(jpe?g|png))?",
    re.IGNORECASE,
)
_WHOLE_STATE = re.compile(r"(robot_|low_dim_)?state|proprio(ception)?|agent_position")
_NOT_THE_ROBOT = _words("env environment object sim scene target")

#: The names of settings (the last part of their paths), in order of preference.
INSTRUCTIONS = (
    *("instruction", "language_instruction", "natural_language_instruction", "task_instruction", "language_raw"),
    *("task_description", "task", "current_task", "language", "lang", "prompt", "task_name"),
)
FRAME_RATES = ("fps", "frame_rate", "framerate")
#: These may be a controller's rate and not the recording's.
OTHER_RATES = tuple(
    f"{kind}{rate}"
    for kind in ("record_", "recording_", "sample_", "sampling_", "data_", "", "control_")
    for rate in ("fps", "frequency", "freq", "hz", "rate", "frequency_hz", "rate_hz")
)
PERIODS = ("control_dt", "dt")
#: If a file has one of these settings, its `dt` may be either a physics step or a whole frame.
SUBSTEPS = ("frame_skip", "frameskip", "decimation", "control_decimation", "substep", "n_substep", "action_repeat")
_SETTINGS = frozenset((*INSTRUCTIONS, *FRAME_RATES, *OTHER_RATES, *PERIODS, *SUBSTEPS))
_SETTINGS_GROUPS = _words("meta metadata info additional_info config setting header")


@lru_cache(_CACHED_NAMES)
def canonical(path: str) -> str:
    """
    >>> canonical("Obs.jointPositions"), canonical("observations/qpos")
    ('observation/joint_position', 'observation/qpos')
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|[ -]", "_", path).lower().replace(".", "/")
    return re.sub("[a-z]+", lambda word: _singular(word[0]), spaced)


def _singular(word: str) -> str:
    if word.endswith("s") and not word.endswith("ss") and word not in _NO_PLURALS and len(word) > 2:
        word = f"{word[:-3]}y" if word.endswith("ies") else word[:-1]
    return _SPELLINGS.get(word, word)


@lru_cache(_CACHED_NAMES)
def words_of(path: str) -> frozenset[str]:
    return frozenset(one for word in re.findall("[a-z]+", canonical(path)) for one in _EXPANSIONS.get(word, (word,)))


@lru_cache(_CACHED_NAMES)
def last_part(path: str) -> str:
    return canonical(path).rpartition("/")[2]


def fits(path: str, wanted: str) -> bool:
    """Whether the path that an option gives, `wanted`, is this path or its last parts."""
    return f"/{canonical(path)}".endswith(f"/{canonical(wanted.strip('/'))}")


def names_episode(name: str) -> bool:
    return not _EPISODE.isdisjoint(words_of(name))


def numbers_episode(name: str) -> bool:
    return names_episode(name) and any(map(str.isdigit, name))


def names_step(name: str) -> bool:
    return bool(words_of(name)) and words_of(name) <= _STEP


def frame_name(name: str) -> tuple[str, Decimal] | None:
    """The word, and the number or the time, in the name of one frame's image.

    >>> frame_name("frame_012.jpg"), frame_name("1.25"), frame_name("cam_1")
    (('frame', Decimal('12')), ('', Decimal('1.25')), None)
    """
    found = _FRAME_NAME.fullmatch(name)
    return (found["word"] or "", Decimal(found["number"])) if found else None


def names_device(name: str) -> bool:
    return bool(words_of(name)) and words_of(name) <= _DEVICE


def names_part(name: str) -> bool:
    """Whether a group with this name is part of an episode or metadata about it, such as `left_arm` or `meta`."""
    words = words_of(name)
    return bool(words) and all(word in _DEVICE or word in _FIELD or word in _AUXILIARY for word in words)


def names_robot(path: str) -> bool:
    return not _ROBOT.isdisjoint(words_of(path))


def names_image(path: str) -> bool:
    return not _IMAGE.isdisjoint(words_of(path))


@lru_cache(_CACHED_NAMES)
def may_be_image(path: str) -> bool:
    """Whether, going by its name, this could be a camera or a group that holds one."""
    is_motion = names_robot(path) or not words_of(path).isdisjoint(_QUANTITIES)
    return names_image(path) or (role_of(path) in ("observation", "other") and not is_motion)


@lru_cache(_CACHED_NAMES)
def names_setting(path: str) -> bool:
    return last_part(path) in _SETTINGS


def holds_settings(path: str) -> bool:
    return canonical(path) in _SETTINGS_GROUPS


def holds_observations(path: str) -> bool:
    return canonical(path) in ("observation", "observation/sensor_data", "sensor")


@lru_cache(_CACHED_NAMES)
def clock_unit(path: str) -> str | None:
    """`s`, `ms`, `us` or `ns`, or empty for a clock whose name states no unit. None if it is not named like a clock."""
    if (found := _CLOCK.fullmatch(last_part(path))) is None:
        return None
    return named_unit(found["unit"] or "") or ""


def split_clocks(paths: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    """The pairs that are named like whole seconds and their fraction, each with the fraction's unit.

    >>> list(split_clocks(["stamp.nanosec", "stamp.sec", "action"]))
    [('stamp.sec', 'stamp.nanosec', 'ns')]
    """
    by_name = {canonical(path): path for path in paths}
    for name, path in by_name.items():
        if found := _FRACTION.fullmatch(name):
            unit = "ns" if found["unit"].startswith("n") else "us"
            yield from ((by_name[whole], path, unit) for one in _SECONDS if (whole := found["clock"] + one) in by_name)


@lru_cache(_CACHED_NAMES)
def role_of(path: str) -> Role:
    """The role that a name suggests. `principal` then chooses among the actions, and among the states."""
    words, parts = words_of(path), canonical(path).split("/")
    if _FLAG.fullmatch(parts[-1]):
        return "flag"
    if parts[-1] == "reward":
        return "reward"
    if not _AUXILIARY.isdisjoint(words):
        return "other"
    if clock_unit(path) is not None or _COUNTER.fullmatch(parts[-1]):
        return "index"
    is_observed = "observation" in words
    if not is_observed and _is_command(parts, words):
        return "action" if _NOT_MOTION.isdisjoint(words_of(parts[-1])) else "other"
    is_robot = names_robot(path) or _WHOLE_STATE.fullmatch(parts[-1]) is not None or "state" in parts
    if is_robot and _rank(words) < 2 and words.isdisjoint(_COMMAND | _NOT_THE_ROBOT | _NOT_MOTION | _IMAGE):
        return "state"
    return "observation" if is_observed or is_robot else "other"


def _is_command(parts: list[str], words: frozenset[str]) -> bool:
    if "action" in parts or "command" in parts:
        return True
    if not _LEADERS.isdisjoint(parts):
        # A leader arm also has buttons and the like.
        return not words_of(parts[-1]).isdisjoint(_MOTION | {"trigger"})
    # `target` or `control` alone could mean anything, so they also need a word for a part of the robot.
    is_plain = not words.isdisjoint({"action", "command", "ctrl"}) or not words.isdisjoint(_ROBOT)
    return is_plain and not words.isdisjoint(_COMMAND) and words_of(parts[-1]) <= _MOTION


def _rank(words: Iterable[str]) -> int:
    return max((_QUANTITIES.get(word, 0) for word in words), default=0)


def principal(paths: list[str], role: Role) -> list[str]:
    """Choose among these actions or states, so that each part of the robot is described only once.

    >>> principal(["action/joint_pos", "action/joint_vel", "action/ee_pose", "action/gripper"], "action")
    ['action/joint_pos', 'action/gripper']
    """
    if role == "action":
        paths = _most_direct(paths)
    elif whole := [path for path in paths if _WHOLE_STATE.fullmatch(last_part(path))]:
        return whole
    by_part = defaultdict(list)
    for path in paths:
        by_part[words_of(path).difference(_QUANTITIES)].append(path)
    best = {part: min(_rank(words_of(path)) for path in forms) for part, forms in by_part.items()}
    paths = [path for part, forms in by_part.items() for path in forms if _rank(words_of(path)) == best[part]]
    jointed = {part & _SIDES for part in by_part if "joint" in part and part.isdisjoint(_GRIPPERS)}

    def repeats_joints(words: frozenset[str]) -> bool:
        side = words & _SIDES
        is_pose = not words.isdisjoint(_CARTESIAN) and words.isdisjoint(_OWN_MOTORS)
        return is_pose and any(not side or not one or one == side for one in jointed)

    return [path for path in paths if not repeats_joints(words_of(path))]


def _most_direct(paths: list[str]) -> list[str]:
    """Prefer fields named as the action, then other commands, then a leader arm. Grippers are chosen separately."""
    if whole := [path for path in paths if last_part(path) == "action"]:
        return whole if len({words_of(path) & _AUTHORS for path in whole}) == 1 else []
    named = [path for path in paths if "action" in canonical(path).split("/")]
    commands = [path for path in paths if words_of(path).isdisjoint(_LEADERS)]
    grippers = [path for path in paths if not words_of(path).isdisjoint(_GRIPPERS)]
    tiers = (named, commands, paths)
    arms = next(filter(None, ([path for path in tier if path not in grippers] for tier in tiers)), [])
    hands = next(filter(None, ([path for path in tier if path in grippers] for tier in tiers)), [])
    # If the arm comes from a command, skip the leader's gripper, since that command may already include one.
    hands = [path for path in hands if path in commands or path in named or set(arms).isdisjoint(commands)]
    return [path for path in paths if path in arms or path in hands]
