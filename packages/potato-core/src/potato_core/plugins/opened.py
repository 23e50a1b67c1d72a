"""Opening a URL with the right plugin, and remembering where its episodes came from."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from potato_core.model.episode import Episode
from potato_core.model.errors import (
    AccessDeniedError,
    CorruptDataError,
    EpisodeNotFoundError,
    PotatoError,
    PotatoWarning,
    SourceNotFoundError,
    StoreUnavailableError,
    UnknownFormatError,
)
from potato_core.model.reader import Reader, SameFramesView, lineage
from potato_core.model.runtime.heap import collecting_seldom
from potato_core.model.schema import Origin
from potato_core.plugins import registry
from potato_core.plugins.detection import TieError, rank
from potato_core.plugins.registry import Plugin
from potato_core.storage import Source

_reused: ContextVar[dict[tuple[Reader, int], Episode] | None] = ContextVar("reused episodes", default=None)


@contextmanager
def reusing_episodes() -> Iterator[None]:
    """Within this context, each stored episode is built once and cached, however many views ask for it."""
    token = _reused.set({})
    try:
        yield
    finally:
        _reused.reset(token)


class OpenedReader(SameFramesView):
    """A plugin's reader, with the source and the options that it was opened with."""

    def __init__(self, parent: Reader, source: Source, format: str, options: Mapping[str, Any]) -> None:
        super().__init__(parent)
        self.source = source
        self.format = format
        self.options = options

    @collecting_seldom
    def episode(self, position: int) -> Episode:
        if (reused := _reused.get()) is None:
            return self.parent.episode(position)
        if (self, position) not in reused:
            reused[self, position] = self.parent.episode(position)
        return reused[self, position]

    def episode_by_key(self, key: str | int | None) -> Episode:
        try:
            return self.parent.episode_by_key(key)
        except EpisodeNotFoundError as error:
            if self.source.url in str(error):
                raise
            raise type(error)(f"{self.source.url}: {error}") from None

    def origin(self, position: int) -> Origin:
        # A reader that points at other datasets, as an items file does, gives their origin.
        if type(self.parent).origin is not Reader.origin:
            return self.parent.origin(position)
        return Origin(self.source.url, self.format, self._ids[position])

    @cached_property
    def _ids(self) -> Sequence[str]:
        return self.parent.episode_ids()

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenedReader, (self.parent, self.source, self.format, self.options)


def opened_readers(reader: Reader) -> list[OpenedReader]:
    """Every `OpenedReader` that `reader` is built on, through any number of views."""
    return [one for one in lineage(reader) if isinstance(one, OpenedReader)]


def stored_readers(reader: Reader) -> list[OpenedReader]:
    """`opened_readers`, without those that only point at other datasets, as an items file does."""
    return [one for one in opened_readers(reader) if not one.parent.parents()]


def stored_datasets(reader: Reader) -> list[OpenedReader]:
    """`stored_readers`, with each dataset listed once even if it was opened several times."""
    return list({(opened.source.url, opened.format): opened for opened in stored_readers(reader)}.values())


def locate(
    url: str | os.PathLike[str] | Source, options: Mapping[str, Any], storage_options: Mapping[str, Any] | None
) -> Source:
    """The source that a URL names, a plugin's own scheme (`rlds://...`) included."""
    if isinstance(url, Source):
        return url
    text = os.fspath(url)
    if not text:
        # Most often a shell variable that was never set.
        raise SourceNotFoundError("the dataset's path is empty. Give a path or a URL, or `.` for this folder.")
    if (format := registry.format_of_scheme(text)) is not None:
        arguments = {"url": text, "options": options, "storage_options": storage_options or {}}
        if (source := registry.named(format).call("locate", **arguments)) is not None:
            return source
    return Source(text, storage_options)


@collecting_seldom
def open_reader(source: Source, format: str | None, options: Mapping[str, Any]) -> OpenedReader:
    """Open `source` as `format`, or as whatever it is detected to be."""
    if format is not None:
        plugin = registry.named(format)
        return _read(plugin, _root_for(plugin, source), options, is_chosen=True)
    try:
        winner = rank(source, registry.working())[0]
    except (CorruptDataError, TieError) as error:
        return _open_with_first_party(source, options, error, "other formats fail to open")
    try:
        return _read(winner.plugin, winner.root, options)
    except (Exception, SystemExit) as error:
        # A failing store is not the plugin's fault, so another plugin would do no better.
        if winner.plugin.is_first_party or isinstance(error, AccessDeniedError | StoreUnavailableError):
            raise
        return _open_with_first_party(source, options, error, f"{winner.plugin.name} claimed and could not read")


def _open_with_first_party(source: Source, options: Mapping[str, Any], error: BaseException, what: str) -> OpenedReader:
    """Open `source` using only Potato's own formats. If that is not possible either, raise `error`."""
    own = [plugin for plugin in registry.working() if plugin.is_first_party]
    if len(own) == len(registry.working()):
        raise error
    try:
        fallback = rank(source, own)[0]
    except PotatoError:
        raise error from error.__cause__
    warnings.warn(f"{what} {source.url} ({error}). Reading it as {fallback.plugin.name}.", PotatoWarning, stacklevel=3)
    return _read(fallback.plugin, fallback.root, options)


def _root_for(plugin: Plugin, source: Source) -> Source:
    try:
        return rank(source, [plugin])[0].root
    except UnknownFormatError:
        # The user may know better than the detector. If not, the reader gives the more precise error.
        return source


def _read(plugin: Plugin, root: Source, options: Mapping[str, Any], is_chosen: bool = False) -> OpenedReader:
    reader = plugin.call("read", source=root, options=options, is_chosen=is_chosen)
    if not isinstance(reader, Reader):
        raise UnknownFormatError(f"the {plugin.name} format gave no Reader for {root.url}. Report it to its authors.")
    return OpenedReader(reader, root, plugin.name, options)
