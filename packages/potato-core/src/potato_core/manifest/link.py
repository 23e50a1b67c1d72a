"""URLs written in a file, which are followed only when their content is wanted."""

import os
import re
from functools import cached_property

from potato_core.model.errors import CorruptDataError, PotatoError
from potato_core.model.limits import Limit
from potato_core.storage import Source

_LOGIN_AND_QUERY = re.compile(r"(?<=://)[^/]*@|\?.*")


class Link:
    """What `reference` names, as written in `file`."""

    def __init__(self, file: Source, reference: str) -> None:
        Limit.PATH_LENGTH.check(len(reference), file.url)
        if not reference or "\0" in reference:
            raise CorruptDataError(f"{file.url} names the path {reference!r}, which no file can have. Correct it.")
        self.file = file
        self.reference = reference

    @property
    def is_absolute(self) -> bool:
        return "://" in self.reference or self.reference.startswith("/")

    @cached_property
    def source(self) -> Source:
        """The target, forgiving a `~` on this machine and the backslashes of a path that was typed on Windows."""
        reference = self.reference
        if reference.startswith("~/") and self.file.is_local:
            reference = os.path.expanduser(reference)
        target = self.file.resolve(reference)
        if "\\" in reference and not self.is_absolute and not target.exists():
            return self.file.resolve(reference.replace("\\", "/"))
        return target

    @property
    def url(self) -> str:
        """Safe to show, even where the link cannot be followed."""
        try:
            return self.source.url
        except PotatoError:
            return _LOGIN_AND_QUERY.sub("", self.reference)
