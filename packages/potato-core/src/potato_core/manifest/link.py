"""URLs written in a file, which are followed only when their content is wanted."""

from functools import cached_property

from potato_core.storage import Source


class LinkedUrl:
    """What `reference` names, as written in `file`."""

    def __init__(self, file: Source, reference: str) -> None:
        self.file = file
        self.reference = reference

    @property
    def web_address(self) -> str | None:
        """The full reference, if it is an http(s) URL. `source.url` is for messages, and has no login or query."""
        return self.reference if self.reference.lower().startswith(("http://", "https://")) else None

    @cached_property
    def source(self) -> Source:
        """The target, forgiving the backslashes of a path that was typed on Windows."""
        target = self.file.resolve(self.reference)
        if "\\" in self.reference and "://" not in self.reference and not target.exists():
            return self.file.resolve(self.reference.replace("\\", "/"))
        return target
