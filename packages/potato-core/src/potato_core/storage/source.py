"""A file or folder at any URL."""

import hashlib
import io
import json
import os
import posixpath
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from potato_core.model.errors import CorruptDataError, PotatoError
from potato_core.model.limits import Limit
from potato_core.storage import index_cache
from potato_core.storage.accidents import diagnose
from potato_core.storage.file import StoreFile
from potato_core.storage.session import Session
from potato_core.storage.store import Range, Stat
from potato_core.storage.text import decode_text, parse_json

#: For more files than this in one remote folder, a listing is cheaper than a request for each.
MAX_FILES_UNLISTED = 16
_HEAD_BYTES = 4096
_TEXT_BLOCK_BYTES = 8 << 20


class Source:
    """A file or folder at any URL, which need not exist. Making one reads nothing.

    It remembers each file's size and version from first sight, and reports a change rather than mix two files. A read
    gives exactly the bytes asked for, or a `PotatoError`. It pickles, works after a fork and is thread-safe.
    """

    def __init__(self, url: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> None:
        self._session, self._path = Session.start(os.fspath(url), dict(storage_options or {}))

    @property
    def url(self) -> str:
        """Without credentials, so it is safe to show and to store."""
        return self._session.store.url(self._path)

    @property
    def name(self) -> str:
        return posixpath.basename(self._path)

    @property
    def is_local(self) -> bool:
        """Whether small reads are cheap."""
        return self._session.store.is_local

    @property
    def parent(self) -> "Source":
        """The top of a disk, a bucket or a repository is its own parent."""
        return self if self._session.store.is_root(self._path) else _at(self._session, posixpath.dirname(self._path))

    def __truediv__(self, relative: str) -> "Source":
        """A path inside this folder. One that leads out of it is refused, since datasets supply these."""
        Limit.PATH_LENGTH.check(len(relative), self.url)
        inside = posixpath.normpath(relative)
        if inside.startswith(("/", "../")) or inside == ".." or "://" in relative or "\0" in relative:
            raise CorruptDataError(f"{self.url} names the path {relative!r}, which leads outside it. Correct the path.")
        return self if inside == "." else _at(self._session, posixpath.join(self._path, inside))

    def resolve(self, reference: str) -> "Source":
        """What a URL written in this file refers to. A relative one starts at the file's folder, and may go up.

        It reads nothing and never fails. A target that may not be used, as a local file is for a remote one, says so
        when it is used. The target gets only the storage options that are meant for its store.
        """
        return _at(*self._session.follow(self._path, reference))

    def unzipped(self) -> "Source":
        """The top of this zip archive, as a folder. Nothing is read until it is used."""
        return _at(self._session.inside_zip(self._path), "/")

    def stat(self) -> Stat | None:
        """The size and version at first sight, or None if nothing is there."""
        return self._session.stat(self._path)

    def exists(self, relative: str = ".") -> bool:
        return (self / relative).stat() is not None

    def is_file(self, relative: str = ".") -> bool:
        stat = (self / relative).stat()
        return stat is not None and not stat.is_dir

    def is_dir(self, relative: str = ".") -> bool:
        """False too on a server without listings, where only files can be seen."""
        return self._session.is_dir((self / relative)._path)

    @property
    def size(self) -> int:
        return self._file_stat().size

    def list(self) -> Sequence["Source"] | None:
        """A folder's entries in natural order, without hidden files and backups. None if it cannot be listed."""
        names = self._session.names(self._path)
        return None if names is None else [_at(self._session, posixpath.join(self._path, name)) for name in names]

    def head(self, size: int = _HEAD_BYTES) -> bytes:
        """The first `size` bytes, or all of a shorter file. On a remote store, one request serves every detector."""
        return self.read_range(0, min(size, self.size))

    def read_range(self, start: int, stop: int) -> bytes:
        return self.read_ranges([(start, stop)])[0]

    def read_ranges(self, ranges: Sequence[Range]) -> Sequence[bytes]:
        """Several half-open ranges. Remote ones are fetched concurrently, and near ones in one request."""
        stat = self._file_stat()
        for start, stop in ranges:
            self._check_range(start, stop, stat)
        wanted = [(start, stop) for start, stop in ranges if stop > start]
        pieces = iter(self._session.store.read_ranges(self._path, stat, wanted) if wanted else ())
        return [next(pieces) if stop > start else b"" for start, stop in ranges]

    def read_into(self, start: int, buffer: Any) -> None:
        """Fill a writable, contiguous buffer (a NumPy array, say) from `start` on."""
        self.read_pieces_into((start,), buffer)

    def read_pieces_into(self, starts: Sequence[int], buffer: Any) -> None:
        """Cut a buffer into as many equal pieces as there are `starts`, and fill each from its start."""
        stat, view = self._file_stat(), memoryview(buffer)
        if not view.nbytes:
            return
        if not len(starts) or view.nbytes % len(starts):
            raise ValueError(f"{view.nbytes} bytes do not make {len(starts)} equal pieces")
        self._check_range(min(starts), max(starts) + view.nbytes // len(starts), stat)
        self._session.store.read_into(self._path, stat, starts, view.cast("B"))

    def read_bytes(self, relative: str = ".") -> bytes:
        file = self / relative
        Limit.RECORD_BYTES.check(file.size, file.url)
        return file.read_range(0, file.size)

    def read_text(self, relative: str = ".") -> str:
        """In UTF-8 or UTF-16. Lines end with a line feed alone, however they were saved."""
        file = self / relative
        Limit.TEXT_BYTES.check(file.size, file.url)
        try:
            return decode_text(file.read_bytes()).replace("\r\n", "\n").replace("\r", "\n")
        except UnicodeDecodeError as error:
            raise file.damaged(f"is not UTF-8 or UTF-16 text (byte {error.start})", "Save it as UTF-8.") from None

    def read_json(self, relative: str = ".") -> Any:
        file = self / relative
        text = file.read_text()
        try:
            return parse_json(text, file.url)
        except ValueError as error:
            raise file.damaged(f"is not valid JSON ({error})", "Correct it, or copy it again.") from None

    def read_json_lines(self, relative: str = ".") -> Iterator[Any]:
        """The value on each line that is not blank. The file is never in memory whole."""
        file = self / relative
        url = file.url
        for number, line in enumerate(file._lines(), start=1):
            try:
                if line.strip():
                    yield parse_json(line, url)
            except ValueError as error:
                raise file.damaged(f"has invalid JSON on line {number} ({error})", "Correct that line.") from None

    def _lines(self) -> Iterator[str]:
        Limit.TEXT_BYTES.check(self.size, self.url)
        try:
            file = io.BufferedReader(self.open(_TEXT_BLOCK_BYTES))
            for line in io.TextIOWrapper(file, json.detect_encoding(self.head(4))):
                yield line.removeprefix("\ufeff")
        except UnicodeDecodeError as error:
            raise self.damaged(f"is not UTF-8 or UTF-16 text ({error.reason})", "Save it as UTF-8.") from None

    def open(self, block_size: int = 64 << 10) -> io.RawIOBase:
        """A seekable file. A remote one keeps blocks of `block_size` (none for 0) and passes larger reads through."""
        return StoreFile(self._session.store, self._path, self._file_stat(), block_size)

    def damaged(self, seen: str, next_step: str = "Copy or download it again.") -> CorruptDataError:
        """An error to raise, reading "<url> <seen>. <next_step>".

        If the file is empty, a Git LFS pointer or an HTML page, the error says that instead.
        """
        return CorruptDataError(f"{self.url} {self.accident() or f'{seen}. {next_step}'}")

    def accident(self) -> str | None:
        """What is wrong and what to do, if this is an empty file, a Git LFS pointer or an HTML page."""
        return diagnose(self.head(256)) if self.is_file() else None

    @property
    def key(self) -> Hashable:
        """Identifies this version of this file, for a `ProcessCache`."""
        store, stat = self._session.store, self._file_stat()
        return store.identity, self._path, stat if stat.version else (stat, store.opening)

    def load_index(self, kind: str) -> bytes | None:
        """What `save_index` kept for this version of this file, in any process. Put a layout version in `kind`."""
        return index_cache.load(f"{kind} {self.key}") if self._file_stat().version else None

    def save_index(self, kind: str, data: bytes) -> None:
        if self._file_stat().version:
            index_cache.save(f"{kind} {self.key}", data)

    def walk(self) -> Mapping[str, Stat]:
        """The files here and below as they are now, by relative path, without hidden ones. A file gives itself as "".

        On a web server without listings, they are the files that have been looked at through this source.
        """
        return self._session.survey(self._path)

    def fingerprint(self, files: Mapping[str, Stat] | None = None) -> str:
        """A digest of the name, size and version of every file in `walk`. It changes when any of them does.

        A caller that already has the result of `walk` passes it as `files`, to save a second listing.
        """
        digest = hashlib.sha256()
        for name, stat in sorted((self.walk() if files is None else files).items()):
            digest.update(f"{name!a} {stat.size} {stat.version if stat.size else ''!a}\n".encode())
        return digest.hexdigest()

    def not_found(self) -> PotatoError:
        """An error to raise when nothing is here. If a web server said "forbidden" of it, the error says that."""
        return self._session.store.not_found(self._path)

    def _afresh(self) -> "Source":
        return _at(self._session.again(), self._path)

    def _file_stat(self) -> Stat:
        stat = self.stat()
        if stat is None:
            raise self.not_found()
        if stat.is_dir:
            raise CorruptDataError(f"{self.url} is a folder, where a file was expected. Check the path.")
        return stat

    def _check_range(self, start: int, stop: int, stat: Stat) -> None:
        if not 0 <= start <= stop <= stat.size:
            raise self.damaged(f"is cut off: it has {stat.size:,} bytes, and bytes {start:,} to {stop:,} are needed")

    def __reduce__(self) -> tuple[Any, ...]:
        return _at, (self._session, self._path, self._session.stats.get(self._path))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and self._place() == other._place()

    def __hash__(self) -> int:
        return hash(self._place())

    def _place(self) -> tuple[str, str]:
        return self._session.store.identity, self._path

    def __repr__(self) -> str:
        return f"Source({self.url!r})"


def _at(session: Session, path: str, stat: Stat | None = None) -> Source:
    source = Source.__new__(Source)
    source._session, source._path = session, path
    if stat is not None:
        session.stats.setdefault(path, stat)
    return source
