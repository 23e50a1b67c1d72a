"""The groups and datasets of a file. Links are followed here, never by HDF5, which gets external ones wrong."""

import heapq
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l, h5o, h5s, h5t

from potato_core.plugins import UNREADABLE, Limit, PotatoError, Source, UnsupportedError
from potato_hdf5.container.errors import reading
from potato_hdf5.container.handles import open_file
from potato_hdf5.container.headers import stored_row_count
from potato_hdf5.container.links import linked_file
from potato_hdf5.container.rows import DatasetRows

if TYPE_CHECKING:
    from typing_extensions import Self

_MAX_LINKS = 16
_TEXT = h5py.string_dtype()
_TEXT_IN_MEMORY = h5t.py_create(_TEXT)


class Node:
    """An open group or dataset. It keeps its file open and does not pickle, so episodes must not hold one."""

    def __init__(self, source: Source, path: str, id: Any, address: int = 0) -> None:
        self.source = source
        #: Its absolute path, through hard links only, in the file `source` that really holds it.
        self.path = path
        self.id = id
        self.is_group = isinstance(id, h5g.GroupID)
        self.is_dataset = isinstance(id, h5d.DatasetID)
        self.address = address
        self._attributes: dict[str, Any] = {}
        self._groups: dict[str, Node | None] | None = None
        self._names: list[str] | None = None

    @classmethod
    def root(cls, source: Source) -> "Self":
        return cls(source, "/", open_file(source).root)

    @classmethod
    def at(cls, source: Source, path: str) -> "Node":
        """The object at a path that is known to exist."""
        node = cls.root(source).get(path)
        if node is None:
            raise source.damaged(f"has nothing at {path}")
        return node

    @classmethod
    def kept_open(cls, source: Source, path: str) -> "Node":
        """Like `at`, for a group that is needed again for each episode. Its id stays open as long as the file does."""
        groups = open_file(source).groups
        if path not in groups:
            node = cls.at(source, path)
            if node.source is not source:
                return node
            groups[path] = node.path, node.id, node.address
        return cls(source, *groups[path])

    @property
    def identity(self) -> tuple[int, Source]:
        """The same for every path that leads to this object."""
        return self.address, self.source

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Empty for anything but a dataset with at least one axis."""
        with reading(self.source, self.path):
            shape = (self.id.shape or ()) if self.is_dataset else ()
            # An unlimited virtual dataset takes its length from its source files, and without them looks empty.
            is_empty_virtual = 0 in shape and self.id.get_create_plist().get_layout() == h5d.VIRTUAL
        if is_empty_virtual:
            raise self.kept_elsewhere("a virtual dataset that grows with its sources")
        return shape

    def columns(self) -> dict[str, "CompoundField"]:
        """The columns of a table, which is a 1-D dataset with a compound dtype. Empty for anything else."""
        with reading(self.source, self.path):
            is_table = len(self.shape) == 1 and isinstance(self.id.get_type(), h5t.TypeCompoundID)
            dtype = self.id.dtype if is_table else None
        return (
            {} if dtype is None else {name: CompoundField(self, name, dtype[name].shape) for name in dtype.names or ()}
        )

    def kept_elsewhere(self, kind: str) -> UnsupportedError:
        return UnsupportedError(
            f"{self.source.url} keeps the values of {self.path} elsewhere ({kind}), which Potato does not follow. "
            "Copy them into the file, as `h5repack -l CONTI` does."
        )

    def keep_groups_open(self) -> None:
        """Cache the groups below this one, for an episode that is walked several times."""
        self._groups = self._groups or {}

    def names(self) -> list[str]:
        if self._names is None and self.is_group:
            found: list[bytes] = []
            with reading(self.source, self.path):
                self.id.links.iterate(found.append)
            self._names = [_decoded(name) for name in found]
        return self._names or []

    def has(self, name: str) -> bool:
        """Whether there is a link with this name, even a broken one."""
        if self._groups and name in self._groups:
            return self._groups[name] is not None
        with reading(self.source, self.path):
            return self.is_group and self.id.links.exists(_encoded(name))

    def get(self, path: str) -> "Node | None":
        """The object at a path below this one, or None. A link that leads nowhere or out of the dataset is an error."""
        if self._groups and path in self._groups:
            return self._groups[path]
        return self._walk(path, iter(range(_MAX_LINKS)))

    def row_count(self, path: str) -> int | None:
        """The length of the dataset at a path, or None if there is none. It is quicker than `get`, for a listing."""
        if count := self.quick_row_count(path):
            return count
        return node.shape[0] if (node := self.get(path)) is not None and node.shape else None

    def quick_row_count(self, path: str) -> int | None:
        """Like `row_count`, but from the dataset's header alone. None if it would have to be opened."""
        # On any error, the caller falls back on `get`, which tells a missing dataset from a damaged one.
        with suppress(Exception):
            if (base := open_file(self.source).header_base) is None:
                return None
            links = self.id.links
            for step in _steps(path):
                if (link := links.get_info(step)).type != h5l.TYPE_HARD:
                    return None
            return stored_row_count(self.source, base + link.u)
        return None

    def has_group(self, path: str) -> bool:
        # Checking that a link exists is faster than failing to open it.
        return self.has(path.lstrip("/").partition("/")[0]) and (node := self.get(path)) is not None and node.is_group

    def _walk(self, path: str, allowance: Iterator[int]) -> "Node | None":
        """Follow a path. Each soft or external link, at any depth, uses up one item of `allowance`."""
        node: Node | None = self
        for name in path.split("/"):
            if node is not None and name not in ("", "."):
                node = node._child(name, allowance) if node.is_group else node.columns().get(name)
        return node

    def _child(self, name: str, allowance: Iterator[int]) -> "Node | None":
        if self._groups and name in self._groups:
            return self._groups[name]
        path, encoded = f"{self.path.rstrip('/')}/{name}", _encoded(name)
        with reading(self.source, path):
            links = self.id.links
            try:
                link = links.get_info(encoded)
            except (KeyError, RuntimeError):
                if links.exists(encoded):
                    raise
                if self._groups is not None:
                    self._groups[name] = None
                return None
            if link.type == h5l.TYPE_HARD:
                child = Node(self.source, path, h5o.open(self.id, encoded), link.u)
                if self._groups is not None and child.is_group:
                    self._groups[name], child._groups = child, {}
                return child
            target = links.get_val(encoded)
        if link.type == h5l.TYPE_SOFT:
            start = Node.root(self.source) if target.startswith(b"/") else self
        else:
            file, target = target
            start = Node.root(linked_file(self.source, _decoded(file), path))
        node = None if next(allowance, None) is None else start._walk(_decoded(target), allowance)
        if node is None:
            seen = f"has a link from {path} to {_decoded(target)}, which leads nowhere"
            raise self.source.damaged(seen, "Remove the link, or restore its target.")
        return node

    def datasets(
        self,
        skip: Collection[str] = (),
        only: Mapping[str, Sequence[str]] | None = None,
        joined: "Callable[[str, Node], Mapping[str, DerivedArray]] | None" = None,
    ) -> Iterator[tuple[str, "Node | PotatoError"]]:
        """Every dataset below this group, sorted by relative path, with an error in place of what cannot be opened.

        `skip` holds relative paths that are not even looked at. `only` gives the names to look at in a group, by its
        absolute path, and that group is not listed. `joined` gives, for a prefix and its group, the arrays that stand
        for several of its members.
        """
        # A heap gives the paths in order while only groups stay open. HDF5 slows down with thousands of open datasets.
        pending: list[tuple[str, int, Node, str, tuple[Hashable, ...]]] = []
        where, count = f"{self.path} of {self.source.url}", 0

        def add_children(group: Node, prefix: str, ancestors: tuple[Hashable, ...]) -> None:
            nonlocal count
            Limit.NESTING.check(len(ancestors), where)
            arrays = joined(prefix, group) if joined else {}
            for path, array in arrays.items():
                heapq.heappush(pending, (path, count := count + 1, array, "", ancestors))
            taken = {name for array in arrays.values() for name in array.members}
            for name in only[group.path] if only and group.path in only else group.names():
                if prefix + name not in skip and name not in taken:
                    path = prefix + _encoded(name).decode("utf-8", "backslashreplace")
                    heapq.heappush(pending, (path, count := count + 1, group, name, ancestors))
            Limit.FIELDS.check(count, where)

        add_children(self, "", (self.identity,))
        while pending:
            path, _, group, name, ancestors = heapq.heappop(pending)
            try:
                if (child := group.get(name)) is None:
                    raise self.source.damaged(f"is damaged at {group.path} (it lists {name}, and cannot find it)")
            except UNREADABLE as error:
                yield path, error
                continue
            if child.is_dataset:
                yield path, child
            elif child.is_group and child.identity not in ancestors:
                add_children(child, f"{path}/", (*ancestors, child.identity))

    @cached_property
    def attribute_names(self) -> Collection[str]:
        found: list[bytes] = []
        with reading(self.source, self.path):
            if h5a.get_num_attrs(self.id):
                h5a.iterate(self.id, found.append)
        return dict.fromkeys(map(_decoded, found))

    def attribute(self, name: str) -> Any:
        """As h5py gives it. None if it is absent or holds nothing."""
        if name not in self.attribute_names:
            return None
        if name not in self._attributes:
            with reading(self.source, f"the attribute {name} of {self.path}"):
                self._attributes[name] = self._read_attribute(_encoded(name))
        return self._attributes[name]

    def _read_attribute(self, name: bytes) -> Any:
        stored = h5a.open(self.id, name)
        kind = stored.get_type()
        # A fast path for a single string, the commonest attribute. h5py's general code takes twice as long.
        is_text = isinstance(kind, h5t.TypeStringID) and kind.is_variable_str()
        if is_text and stored.get_space().get_simple_extent_type() == h5s.SCALAR:
            text = np.empty((), _TEXT)
            stored.read(text, _TEXT_IN_MEMORY)
            return text.item().decode("utf-8", "backslashreplace")
        value = h5py.AttributeManager(self)[name]
        return None if isinstance(value, h5py.Empty) else value


class RowSpan(Node):
    """Some rows of a dataset."""

    def __init__(self, whole: Node, span: range) -> None:
        super().__init__(whole.source, whole.path, whole.id, whole.address)
        self.whole = whole
        self.span = range(whole.shape[0])[span.start : span.stop]
        self.shape = (len(self.span), *whole.shape[1:])


class DerivedArray(Node):
    """An array that is not a dataset of its own, but is computed from `node`. It has that node's attributes."""

    #: The datasets of the group `node` that it stands for.
    members: Sequence[str] = ()

    def __init__(self, node: Node, shape: tuple[int, ...]) -> None:
        super().__init__(node.source, node.path, node.id, node.address)
        self.is_group, self.is_dataset = False, True
        self.shape = shape

    def columns(self) -> dict[str, "CompoundField"]:
        return {}

    def rows(self, rows_of: Callable[[Node], DatasetRows]) -> DatasetRows:
        raise NotImplementedError


class CompoundField(DerivedArray):
    """One field of a compound dataset."""

    def __init__(self, table: Node, name: str, row_shape: tuple[int, ...]) -> None:
        super().__init__(table, table.shape + row_shape)
        self._table = table
        self._name = name

    def rows(self, rows_of: Callable[[Node], DatasetRows]) -> DatasetRows:
        return rows_of(self._table).member(self._name)


@lru_cache(256)
def _steps(path: str) -> list[bytes]:
    """
    >>> _steps("obs/top")
    [b'obs', b'obs/top']
    """
    parts = _encoded(path).split(b"/")
    return [b"/".join(parts[: count + 1]) for count in range(len(parts))]


def _encoded(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def _decoded(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")
