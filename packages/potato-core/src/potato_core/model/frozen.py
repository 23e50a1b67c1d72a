"""The base of the model's immutable, lazy objects."""

from dataclasses import FrozenInstanceError
from typing import Any, Self


class Frozen:
    """Keeps its constructor's arguments, so that it can be copied with changes and pickled without its caches."""

    _arguments: dict[str, Any]

    def _freeze(self, **arguments: Any) -> None:
        self.__dict__["_arguments"] = arguments

    def replace(self, **changes: Any) -> Self:
        """A copy with some constructor arguments changed. Nothing is read."""
        return type(self)(**{**self._arguments, **changes})

    def __getstate__(self) -> dict[str, Any]:
        return {"_arguments": self._arguments}

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"{type(self).__name__} is frozen. Use replace({name}=...) for a changed copy.")

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(f"{type(self).__name__} is frozen.")
