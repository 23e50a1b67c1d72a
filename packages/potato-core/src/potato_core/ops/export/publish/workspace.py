"""The hidden folder beside an output, in which it is built and from which a killed run resumes."""

import json
import posixpath
from typing import Any

from potato_core.model.errors import CorruptDataError
from potato_core.storage import Destination


class Workspace:
    """`job.json` holds the job's key. The folder of that name holds `new`, `scratch` and each part's summary."""

    def __init__(self, out: Destination) -> None:
        beside, suffix = (out, "") if out.is_root else (out.parent, f".{out.name}")
        self.folder = beside / f".potato-work{suffix}"
        self.lock_file = beside / f".potato-lock{suffix}"
        self.journal = self.folder / "publishing.json"
        self._job = self.folder / "job.json"

    def new(self, key: str) -> Destination:
        return self.folder / key / "new"

    def scratch(self, key: str) -> Destination:
        return self.folder / key / "scratch"

    def aside(self, key: str) -> Destination:
        """Where the old dataset is kept while it is being replaced."""
        return self.folder / key / "old"

    def parts(self, key: str) -> Destination:
        return self.folder / key / "parts"

    def begin(self, key: str) -> set[int]:
        """Get ready for the job with this key, and return the parts that an earlier run of it finished."""
        # Publishing moves the result out of the workspace, but leaves the files that mark its parts as finished.
        was_published = read_state(self.journal) is not None and not self.new(key).source().exists()
        if was_published or read_state(self._job) != {"key": key}:
            self.remove()
            write_state(self._job, {"key": key})
            return set()
        self.journal.remove()
        (self.folder / key).remove_unsynced()
        self.remove_drafts()
        return self.finished(key)

    def has_other_work(self, key: str) -> bool:
        """Whether `begin` would throw away another job's finished parts."""
        job = read_state(self._job)
        return job is not None and job["key"] != key and bool(self.finished(job["key"]))

    def remove_drafts(self) -> None:
        """Remove the temporary files that a killed writer left behind."""
        for path in self.folder.walk():
            if posixpath.basename(path).startswith(".partial-"):
                (self.folder / path).remove()

    def finished(self, key: str) -> set[int]:
        return {int(name.removesuffix(".json")) for name in self.parts(key).walk() if not name.startswith(".")}

    def remove(self) -> None:
        # Remove these first, so that whatever is left after a kill is never mistaken for finished work.
        self._job.remove()
        self.journal.remove()
        self.folder.remove_tree()


def write_state(file: Destination, value: Any, durable: bool = False) -> None:
    file.write_bytes(json.dumps(value).encode(), durable=durable)


def read_state(file: Destination) -> Any:
    """The JSON value in a file, or None if the file is absent or damaged."""
    source = file.source()
    try:
        return source.read_json() if source.is_file() else None
    except CorruptDataError:
        return None
