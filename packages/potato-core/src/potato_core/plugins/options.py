"""Checking the options that a reader is given."""

from collections.abc import Collection, Mapping
from typing import Any

from potato_core.model.errors import OptionError
from potato_core.model.naming import list_names

# Any format may be given these, and ignores them if they mean nothing to it.
_COMMON = ("verify",)


def check_options(options: Mapping[str, Any], format: str, known: Collection[str] = ()) -> None:
    """Refuse options other than `known`, since a misspelt one would silently do nothing."""
    if unknown := [name for name in options if name not in known and name not in _COMMON]:
        choices = list_names([*known, "fps", "split", "roles", "units", *_COMMON])
        raise OptionError(f"the {format} format has no option {list_names(unknown)}. Its options are: {choices}.")
