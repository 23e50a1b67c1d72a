"""The labels of the dataset that is on view."""

import os
import secrets
import threading
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from potato_core import Dataset, IncompatibleError, OptionError, PotatoError, PotatoWarning
from potato_core.labels.file import Key, LabelFile
from potato_core.labels.label import Label
from potato_core.labels.matching import Matcher, Matches, gone_messages
from potato_core.labels.view import has_stored_frames
from potato_core.plugins import Source
from potato_core.plugins.opened import stored_readers
from potato_core.storage import Destination

_DEFAULT_NAME = "potato-labels.jsonl"
_NO_LABEL = Label()


class Labelling:
    def __init__(
        self, dataset: Dataset, url: str | os.PathLike[str] | None, storage_options: Mapping[str, Any] | None
    ) -> None:
        self._reader = dataset.reader
        stored = stored_readers(dataset.reader)
        sources = [opened.source for opened in stored]
        self._file = LabelFile(_default_path(sources) if url is None else url, storage_options)
        self.url = self._file.destination.url
        if inside := next((source for source in sources if self._file.destination.overlaps(source)), None):
            raise OptionError(f"{self.url} is inside {inside.url}, which is never written to. Give other --labels.")
        self._matcher = Matcher(stored, self.url)
        self._lock = threading.RLock()
        self._in_file: Mapping[Key, Label] = {}
        self._doubts: Mapping[Key, str] = {}
        #: The labels as of the last read or edit, under their episodes' current keys.
        self.labels: Mapping[Key, Label] = {}
        for message in gone_messages(self._read() or Matches(), self.url):
            warnings.warn(message, PotatoWarning, stacklevel=2)
        #: Tells this run from an earlier one on the same port, whose pages may still be open on another dataset.
        self.run = secrets.token_hex(8)
        #: Why nothing can be labelled, if so.
        self.refusal = None
        if not sources:
            self.refusal = "These episodes are not stored anywhere, so labels could not find them again."
        elif not has_stored_frames(dataset.reader):
            self.refusal = "Labels count stored frames, and this view is trimmed or resampled."

    def label(self, position: int) -> Label:
        """The label as of the last read or edit. It does not read the file."""
        try:
            return self.labels.get(self._key(position), _NO_LABEL) if self.labels else _NO_LABEL
        except PotatoError:
            # A row of an items file whose source does not open.
            return _NO_LABEL

    def describe(self, position: int) -> dict[str, Any]:
        """An episode's label as the file has it now, and every phase name in the file, in order of first use."""
        self._read()
        label = _NO_LABEL if self.refusal else self.label(position)
        names = dict.fromkeys(phase.name for one in self._in_file.values() for phase in one.phases)
        doubt = self._doubts.get(self._key(position)) if self._doubts and not self.refusal else None
        shown = replace(label, fingerprint=None).to_json()
        return {"label": shown, "phase_names": list(names), "notice": doubt or self.notice()}

    def notice(self) -> str | None:
        """What to tell the user while there is no file, since a mistyped name looks just like a first session."""
        if self.refusal or self._file.destination.source().exists():
            return None
        if self._in_file:
            return f"{self.url} has been removed. Make any edit before the viewer stops, and all its labels are saved."
        return f"{self.url} does not exist, so the first label starts a new file. Name another with --labels."

    def edit(self, position: int, before: Label, after: Label, run: str) -> dict[str, Any]:
        if run != self.run:
            raise IncompatibleError("the viewer has been restarted since this page was opened. Reload the page.")
        if self.refusal:
            raise IncompatibleError(self.refusal)
        if after.phases and after.phases != before.phases:
            num_frames = self._reader.episode(position).num_frames
            if after.phases[-1].stop > num_frames:
                raise OptionError(f"a phase goes past the episode's {num_frames:,} frames. Shorten or delete it.")
            after = replace(after, num_frames=num_frames)
        key = self._key(position)
        with self._lock:
            after = self._matcher.identified(key, after)
            self._file.edit(key, before, after, partial(self._matcher.refiled, edited=key))
        return self.describe(position)

    def _read(self) -> Matches | None:
        """Read the file and match its labels to episodes. Returns None if it has not changed."""
        with self._lock:
            if (in_file := self._file.read(missing_ok=True)) is self._in_file:
                return None
            matches = self._matcher.match(in_file)
            self.labels = {key: in_file[line] for key, line in matches.lines.items() if key not in matches.doubts}
            self._in_file, self._doubts = in_file, matches.doubts
            return matches

    def _key(self, position: int) -> Key:
        origin = self._reader.origin(position)
        return origin.url, origin.episode_id


def _default_path(sources: list[Source]) -> Path:
    """In the working directory or, where that is inside the dataset, the nearest folder above it."""
    places = [folder / _DEFAULT_NAME for folder in (Path.cwd(), *Path.cwd().parents)]
    return next((place for place in places if not any(map(Destination(place).overlaps, sources))), places[0])
