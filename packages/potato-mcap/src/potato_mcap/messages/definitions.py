"""Parsing ROS message definitions, in `.msg` or IDL text, into lists of fields. Nothing in them is executed."""

import re
from collections.abc import Mapping
from typing import NamedTuple

NUMBERS = {
    name: name
    for name in ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64", "bool"]
}
NUMBERS |= {"byte": "uint8", "char": "uint8"}
#: The `length` of a variable-length array.
SEQUENCE = -1

_RENAMED = {"roslib/Header": "std_msgs/Header", "Header": "std_msgs/Header", "tf/tfMessage": "tf2_msgs/TFMessage"}
_RENAMED |= {"time": "builtin_interfaces/Time", "duration": "builtin_interfaces/Duration"}
_FIELD = re.compile(r"([\w/]+)(?:<=\d+)?(?:\[(<=)?(\d*)\])?\s+(\w+)\s*(=)?")
_SEPARATOR = re.compile(r"^={3,}\s*\n(?:MSG|IDL): *(\S+)[^\n]*$", re.MULTILINE)
_IDL_NUMBERS = {"float": "float32", "double": "float64", "boolean": "bool", "octet": "uint8", "short": "int16"}
_IDL_NUMBERS |= {"long": "int32", "long long": "int64", "unsigned short": "uint16", "unsigned long": "uint32"}
_IDL_NUMBERS |= {"unsigned long long": "uint64"}
_IDL_NOISE = re.compile(r'"(?:[^"\\\n]|\\.)*"|/\*(?:.*?\*/|.*)|(?://|#)[^\n]*', re.DOTALL)
_IDL_ANNOTATION = re.compile(r"@\w+\s*(?:\([^()@]*\))?")
_IDL_MEMBER = re.compile(
    r"(sequence ?< ?)?([\w: ]+?)(?: ?<[\d ]*>)?(?(1)(?: ?,[\d ]*)? ?> ?| )(\w+) ?(?:\[ ?(\d+) ?\])?"
)


class MessageField(NamedTuple):
    name: str
    #: One of `NUMBERS`, `string`, or the name of a message type.
    type: str
    #: None for a single value.
    length: int | None


Types = Mapping[str, tuple[MessageField, ...]]


def type_name(name: str) -> str:
    """The canonical name of a type, the same for ROS 1 and ROS 2.

    >>> type_name("sensor_msgs/msg/Image"), type_name("tf/tfMessage")
    ('sensor_msgs/Image', 'tf2_msgs/TFMessage')
    """
    name = name.replace("::", "/").replace("/msg/", "/")
    return _RENAMED.get(name, name)


def parse_msg(name: str, text: str) -> dict[str, tuple[MessageField, ...]]:
    """Parse the type `name`, and any types that follow it in the text. An invalid line raises `ValueError`."""
    first, *rest = _SEPARATOR.split(text)
    sections = zip([name, *rest[::2]], [first, *rest[1::2]], strict=True)
    return {type_name(one): _fields(type_name(one), body) for one, body in sections}


def _fields(owner: str, body: str) -> tuple[MessageField, ...]:
    fields = []
    for line in map(str.strip, body.splitlines()):
        if not line or line.startswith("#"):
            continue
        if (found := _FIELD.match(line)) is None:
            raise ValueError(f"the definition of {owner} has the line {line[:60]!r}")
        type, is_bounded, length, name, is_constant = found.groups()
        if not is_constant:
            count = None if length is None else int(length) if length and not is_bounded else SEQUENCE
            fields.append(MessageField(name, _qualified(type, owner), count))
    return tuple(fields)


def _qualified(type: str, owner: str) -> str:
    type = type_name(type)
    is_complete = type in NUMBERS or type in ("string", "wstring") or "/" in type
    return type if is_complete else f"{owner.partition('/')[0]}/{type}"


def parse_idl(text: str) -> dict[str, tuple[MessageField, ...]]:
    """The structs in IDL as rosidl generates it, which rosbag2 stores for a type that has no `.msg` file."""
    text = _IDL_ANNOTATION.sub(" ", _IDL_NOISE.sub(" ", _SEPARATOR.sub(" ", text)))
    types: dict[str, tuple[MessageField, ...]] = {}
    aliases: dict[str, MessageField] = {}
    scopes: list[str] = []
    pieces = re.split(r"([{};])", text)
    for statement, end in zip(pieces[::2], pieces[1::2], strict=False):
        word, _, rest = (statement := " ".join(statement.split())).partition(" ")
        scope = type_name("/".join(scopes))
        if end == "{":
            scopes.append(rest)
            if word == "struct":
                types[type_name("/".join(scopes))] = ()
        elif end == "}":
            scopes = scopes[:-1]
        elif word == "typedef":
            alias = _idl_member(rest, scope, aliases)
            aliases[alias.name] = alias
        elif statement and scope in types:
            types[scope] += (_idl_member(statement, scope, aliases),)
    return types


def _idl_member(statement: str, owner: str, aliases: Mapping[str, MessageField]) -> MessageField:
    if len(statement) > 500 or (found := _IDL_MEMBER.fullmatch(statement)) is None:
        raise ValueError(f"the definition of {owner} has the member {statement[:60]!r}")
    is_sequence, type, name, length = found.groups()
    count = SEQUENCE if is_sequence else None if length is None else int(length)
    if alias := aliases.get(type):
        return MessageField(name, alias.type, alias.length if count is None else count)
    return MessageField(name, _qualified(_IDL_NUMBERS.get(type, type), owner), count)
