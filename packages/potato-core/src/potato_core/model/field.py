"""The base classes of episodes, signals and streams, and the mapping that holds an episode's fields."""

import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from dataclasses import FrozenInstanceError
from typing import TYPE_CHECKING, Any, TypeVar

from potato_core.model.errors import FieldNotFoundError
from potato_core.model.indexing import Array, Selector
from potato_core.model.naming import list_names, match_field, offer_names
from potato_core.model.rows import Rows, read_seconds

if TYPE_CHECKING:
    from typing_extensions import Self

Value = TypeVar("Value")

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Without the lock that `functools` shares among all instances before Python 3.12, which blocks threads."""

        def __get__(self, instance, owner=None):
            return self if instance is None else instance.__dict__.setdefault(self.attrname, self.func(instance))


class Frozen:
    """An immutable object that keeps its constructor's arguments, for `replace` and to pickle without its caches."""

    _arguments: dict[str, Any]

    def _freeze(self, **arguments: Any) -> None:
        self.__dict__["_arguments"] = arguments

    def replace(self, **changes: Any) -> "Self":
        """A copy with some constructor arguments changed. Nothing is read."""
        return type(self)(**{**self._arguments, **changes})

    def __getstate__(self) -> dict[str, Any]:
        return {"_arguments": self._arguments}

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"{type(self).__name__} is frozen. Use replace({name}=...) for a changed copy.")

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(f"{type(self).__name__} is frozen.")


class Field(Frozen, ABC):
    """A named, lazy sequence with a unit and, optionally, its own timestamps."""

    @property
    def name(self) -> str:
        return self._arguments["name"]

    @property
    def unit(self) -> str | None:
        """The unit that the source states. Values are never converted."""
        return self._arguments["unit"]

    @property
    def metadata(self) -> Mapping[str, Any]:
        """What else the source says about this field, as plain JSON values."""
        return self._arguments["metadata"] or {}

    @property
    def clock(self) -> Rows | None:
        """`timestamps` as a lazy array."""
        return self._arguments["timestamps"]

    @cached_property
    def timestamps(self) -> Array | None:
        """Seconds from the episode's start if the field has a clock of its own, else None."""
        return None if self.clock is None else read_seconds(self.clock)

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, selector: Selector) -> Any: ...

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        values: Array = self[:]
        return values if dtype is None else values.astype(dtype, copy=False)


class Fields(Mapping[str, Value]):
    """Fields by name. Square brackets also take a short name, such as `top`; `in`, `get` and `exact` do not."""

    def __init__(self, fields: dict[str, Value], what: str) -> None:
        self._fields = fields
        self._what = what

    def __getitem__(self, name: str) -> Value:
        return self._fields[match_field(name, self._fields, self._what)]

    def exact(self, name: str) -> Value:
        """The field of exactly this name. Use it across episodes, where a short name could fit another field."""
        if name not in self._fields:
            raise FieldNotFoundError(f"there is no {self._what} {name!r}. {offer_names(name, self._fields)}")
        return self._fields[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self._fields.get(name, default)

    def values(self) -> ValuesView[Value]:
        return self._fields.values()

    def items(self) -> ItemsView[str, Value]:
        return self._fields.items()

    def __contains__(self, name: object) -> bool:
        return name in self._fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"Fields({list_names(self._fields)})"
