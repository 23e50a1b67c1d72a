"""Decoding CDR and ROS 1 messages.

One message is parsed to learn where its values lie. All messages with that layout are then read at once.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from potato_core.plugins import Array, Indices, Limit
from potato_mcap.containers.container import gather, split_by
from potato_mcap.messages.decoder import Batch, Leaves, MessageDecoder, UnreadableError
from potato_mcap.messages.definitions import NUMBERS, SEQUENCE, MessageField, Types

# The byte order and the maximum alignment for each CDR encapsulation header.
_ENCAPSULATIONS = {b"\0\0": (">", 8), b"\0\1": ("<", 8), b"\0\6": (">", 4), b"\0\7": ("<", 4)}
_DTYPES = {order: {name: np.dtype(kind).newbyteorder(order) for name, kind in NUMBERS.items()} for order in "<>"}  # type: ignore[arg-type]
_MAX_LAYOUTS = 64


class _Leaf(NamedTuple):
    #: None for text.
    dtype: np.dtype[Any] | None
    #: None if its parts differ in length.
    shape: tuple[int, ...] | None
    #: The ranges of the message that hold it.
    runs: list[tuple[int, int]]


class _MessageLayout:
    """The offsets of one message's values. They fit every message with the same bytes at the offsets `lengths`."""

    def __init__(self, types: Types, name: str, payload: memoryview, is_cdr: bool) -> None:
        self._types, self._payload, self._is_cdr = types, payload, is_cdr
        self._order, self._alignment, self.end = "<", 1, 0
        self._length_bytes: list[int] = []
        if is_cdr:
            if (encapsulation := _ENCAPSULATIONS.get(bytes(payload[:2]))) is None:
                raise ValueError("it is not plain CDR")
            (self._order, self._alignment), self.end, self._length_bytes = encapsulation, 4, [0, 1]
        # Types without fields take no bytes in ROS 1, so the size alone would not bound the work.
        self._steps_left = 8 * len(payload) + 4096
        self._leaves = self._message(name, "")
        self.lengths = np.array(self._length_bytes, np.int64)
        self._expected = np.frombuffer(payload, np.uint8)[self.lengths]
        del self._payload, self._length_bytes

    def fits(self, messages: Array) -> Array:
        return (messages[:, self.lengths] == self._expected).all(axis=1)

    def values(self, messages: Array, varies: Array | None) -> Leaves:
        return {path: _values(leaf, messages, varies) for path, leaf in self._leaves.items()}

    def _message(self, name: str, prefix: str) -> dict[str, _Leaf]:
        if (steps := self._steps_left - 1) < 0:
            raise ValueError("it has more fields than bytes")
        self._steps_left = steps
        fields, leaves = self._types[name], {}
        if not fields and self._is_cdr:
            self._take(1, 1)
        for field in fields:
            path, count = prefix + field.name, self._length() if field.length == SEQUENCE else field.length
            shape = () if count is None else (count,)
            if (dtype := _DTYPES[self._order].get(field.type)) is not None:
                size = dtype.itemsize
                leaves[path] = _Leaf(dtype, shape, [self._take(size * (1 if count is None else count), size)])
            elif field.type == "string":
                leaves[path] = _Leaf(None, shape, [self._text() for _ in range(1 if count is None else count)])
            elif count is None:
                leaves.update(self._message(field.type, f"{path}/"))
            else:
                leaves.update(_merged([self._message(field.type, f"{path}/") for _ in range(count)]))
        return leaves

    def _take(self, size: int, alignment: int) -> tuple[int, int]:
        start = self.end + (-(self.end - 4) % min(alignment, self._alignment) if size else 0)
        if start + size > len(self._payload):
            raise ValueError("it is shorter than its definition")
        self.end = start + size
        return start, self.end

    def _length(self) -> int:
        start, stop = self._take(4, 4)
        self._length_bytes += range(start, stop)
        (length,) = struct.unpack_from(f"{self._order}I", self._payload, start)
        if length > len(self._payload):
            raise ValueError("it is shorter than its definition")
        return length

    def _text(self) -> tuple[int, int]:
        start, stop = self._take(self._length(), 1)
        return start, max(start, stop - self._is_cdr)


def _merged(elements: list[dict[str, _Leaf]]) -> dict[str, _Leaf]:
    merged = {}
    for path in dict.fromkeys(path for leaves in elements for path in leaves):
        parts = [leaves[path] for leaves in elements if path in leaves]
        shape = parts[0].shape
        is_even = len(parts) == len(elements) and all(part.shape == shape for part in parts)
        whole = (len(parts), *shape) if is_even and shape is not None else None
        merged[path] = _Leaf(parts[0].dtype, whole, [run for part in parts for run in part.runs])
    return merged


def _values(leaf: _Leaf, messages: Array, varies: Array | None) -> Any:
    """One leaf's values for each row of `messages`, possibly as a view. `varies` marks the bytes that differ."""
    if leaf.shape is None:
        parts = [_run(leaf.dtype, messages[:, start:stop]) for start, stop in leaf.runs]
        return [[part[row] for part in parts] for row in range(len(messages))]
    if leaf.dtype is None:
        # Texts such as joint names rarely change, so if all rows are equal, decode one and broadcast it.
        is_constant = varies is None or not any(varies[start:stop].any() for start, stop in leaf.runs)
        texts = _texts(leaf.runs, messages[:1] if is_constant else messages)
        return np.broadcast_to(texts.reshape(len(texts), *leaf.shape), (len(messages), *leaf.shape))
    stored = [messages[:, start:stop] for start, stop in leaf.runs]
    return _run(leaf.dtype, stored[0] if len(stored) == 1 else np.hstack(stored)).reshape(len(messages), *leaf.shape)


def _run(dtype: np.dtype[Any] | None, stored: Array) -> Array:
    if dtype is None:
        return _texts([(0, stored.shape[1])], stored)[:, 0]
    if dtype.kind == "b":
        return stored != 0
    return stored.view(dtype).astype(dtype.newbyteorder("="), copy=False)


def _texts(runs: list[tuple[int, int]], messages: Array) -> Array:
    rows = map(bytes, messages)
    return np.array([[row[start:stop].decode(errors="replace") for start, stop in runs] for row in rows], object)


class RosDecoder(MessageDecoder):
    def __init__(self, types: Types, name: str, is_cdr: bool, where: str) -> None:
        self._types, self._name, self._is_cdr = _needed(types, name, is_cdr, where), name, is_cdr
        self._layouts: dict[int, _MessageLayout] = {}

    def decode(self, payload: memoryview) -> Leaves:
        """Decode one message. Bytes after the last field are ignored, since camera makers append their own."""
        message = np.frombuffer(payload, np.uint8)[None]
        layout = self._layouts.get(len(payload))
        if layout is None or not layout.fits(message)[0]:
            layout = self._learn(payload)
        values = layout.values(message, None)
        return {path: one[0] if isinstance(one, list) else one[0, ...] for path, one in values.items()}

    def batches(self, buffer: bytes, starts: Indices, sizes: Indices) -> Iterator[Batch]:
        for size, rows in split_by(sizes):
            messages = gather(buffer, starts[rows], size)
            layout, varies = self._layouts.get(size), messages.min(axis=0) != messages.max(axis=0)
            while len(rows):
                layout = layout or self._learn(messages[0].data)
                # CDR may pad a message to a multiple of four bytes.
                if size - layout.end > (3 if self._is_cdr else 0):
                    raise ValueError("it is longer than its definition")
                fits = layout.fits(messages if varies[layout.lengths].any() else messages[:1])
                if fits.all():
                    yield Batch(rows, layout.values(messages, varies))
                    break
                fits = np.broadcast_to(fits, len(rows))
                if fits.any():
                    yield Batch(rows[fits], layout.values(messages[fits], varies))
                rows, messages, layout = rows[~fits], messages[~fits], None

    def _learn(self, payload: memoryview) -> _MessageLayout:
        if len(self._layouts) > _MAX_LAYOUTS:
            self._layouts = {}
        layout = self._layouts[len(payload)] = _MessageLayout(self._types, self._name, payload, self._is_cdr)
        return layout


def _needed(types: Types, name: str, is_cdr: bool, where: str) -> Types:
    """The types that `name` is built from. Their nesting depth is checked here, once, rather than while decoding."""
    found: dict[str, tuple[MessageField, ...]] = {}
    level, depth = {name}, 0
    while level:
        Limit.NESTING.check(depth := depth + 1, f"the type {name} in {where}")
        for one in level:
            if one == "wstring":
                raise UnreadableError("it has a wstring, whose encoding depends on the middleware")
            if one not in types:
                raise UnreadableError(f"nothing defines {one}; give a folder of .msg files with the option definitions")
            found[one] = types[one] if is_cdr else _as_in_ros1(one, types[one])
        level = {field.type for one in level for field in found[one]} - {*NUMBERS, "string"}
    return found


def _as_in_ros1(name: str, fields: tuple[MessageField, ...]) -> tuple[MessageField, ...]:
    if name == "std_msgs/Header" and len(fields) == 2:
        return (MessageField("seq", "uint32", None), *fields)
    if name == "builtin_interfaces/Time":
        return tuple(field._replace(type="uint32") for field in fields)
    if name == "builtin_interfaces/Duration":
        return tuple(field._replace(type="int32") for field in fields)
    return tuple(field._replace(type="int8") if field.type == "byte" else field for field in fields)
