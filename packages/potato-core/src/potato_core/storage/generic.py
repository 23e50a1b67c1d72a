"""Any other filesystem that fsspec knows: `memory://`, `tar://`, `sftp://`, `potato://` and the rest."""

import contextlib
import posixpath
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from potato_core.model.errors import (
    AccessDeniedError,
    MissingDependencyError,
    OptionError,
    PotatoError,
    StoreUnavailableError,
)
from potato_core.storage.options import Options, digest
from potato_core.storage.process_cache import ProcessCache
from potato_core.storage.remote import RemoteStore
from potato_core.storage.store import FOLDER, Listing, Range, ReadRange, Stat, Store
from potato_core.storage.urls import Link, redact

_VERSION_KEYS = ("ETag", "etag", "generation", "sha", "mtime", "last_modified", "LastModified", "modified", "created")
# Their paths have no host in front.
_HOSTLESS = ("memory", "tar", "potato", "libarchive", "dir", "reference")
_BUCKETS = ("s3", "gs")

_filesystems = ProcessCache(8)
_locks = ProcessCache(1024)


class Generic(RemoteStore):
    """Paths are the URL's own, after the host and with a slash in front. `under` is what a chain ends in."""

    def __init__(self, links: Sequence[Link], options: Options, under: tuple[Store, str] | None) -> None:
        super().__init__()
        link = links[0]
        self._protocol = link.protocol
        self._options = options
        self._under = under
        has_query = link.protocol not in (*_HOSTLESS, *_BUCKETS)
        address, mark, query = link.path.partition("?") if has_query else (link.path, "", "")
        host, _, inside = ("", "", address) if link.protocol in _HOSTLESS else address.partition("/")
        self.path = "/" + inside.strip("/")
        self._before = f"{link.protocol}://{host}{'/' if host else ''}"
        self._query = mark + query
        self._after = "".join(f"::{one.text}" for one in links[1:])
        self._shown = redact(self._before), self._after and f"::{redact(self._after[2:])}"
        private = {} if link.protocol == "memory" else {"options": options, "after": self._query + self._after}
        self._identity = f"{self.url('/')} {digest(private)}"

    @property
    def identity(self) -> str:
        return self._identity

    def url(self, path: str) -> str:
        return path[1:].join(self._shown)

    def place(self, path: str) -> tuple[str, str]:
        return self._under[0].place(self._under[1]) if self._under else super().place(path)

    def stat(self, path: str) -> Stat | None:
        with self._using(path) as (filesystem, name), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return self._stat(filesystem.info(name))
        return None

    def list(self, path: str) -> Listing | None:
        with self._using(path) as (filesystem, name), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            entries = {entry["name"].strip("/"): entry for entry in filesystem.ls(name, detail=True)}
            itself = entries.pop(name.strip("/"), None)
            if itself is None or itself["type"] == "directory":
                # A listing's details may be fewer than a file's own, and so give another version.
                return {
                    posixpath.basename(full): FOLDER if entry["type"] == "directory" else None
                    for full, entry in entries.items()
                }
        return None

    def read_ranges(self, path: str, stat: Stat, ranges: Sequence[Range]) -> Sequence[bytes]:
        if not self._under and self._protocol != "memory":
            return super().read_ranges(path, stat, ranges)
        # An archive has one position, and so has a file in memory.
        with self._lock():
            return [self._fetch(path, stat, start, stop) for start, stop in ranges]

    def _fetch(self, path: str, stat: Stat, start: int, stop: int) -> bytes:
        with self._using(path) as (filesystem, name):
            data = filesystem.cat_file(name, start=start, end=stop)
            if not self._under and self._stat(filesystem.info(name)) != stat:
                raise self.changed(path)
        if len(data) != stop - start:
            raise StoreUnavailableError(
                f"{self.url(path)} gave {len(data):,} bytes where {stop - start:,} were asked for. "
                "Try again, or copy it to a disk."
            )
        return bytes(data)

    def put(self, path: str, size: int, read: ReadRange) -> None:
        if self._under:
            raise self._read_only(path)
        with self._using(path) as (filesystem, name):
            if self._protocol == "memory":
                filesystem.pipe_file(name, read(0, size))
                return
            self._make_parents(filesystem, path, name)
            # A file that is left by an error would otherwise be committed as it stands.
            file = filesystem.open(name, "wb", autocommit=False)
            try:
                with file:
                    for start in range(0, size, 16 << 20):
                        file.write(read(start, min(start + (16 << 20), size)))
            except BaseException:
                file.discard()
                raise
            file.commit()

    def put_if(self, path: str, data: bytes, seen: Stat | None) -> None:
        if seen is None and self._protocol in _BUCKETS:
            with self._using(path) as (filesystem, name), contextlib.suppress(FileExistsError):
                filesystem.pipe_file(name, data, mode="create")
            return
        with self._lock():
            if self.stat(path) == seen:
                self.put(path, len(data), lambda start, stop: data[start:stop])

    def remove(self, path: str) -> None:
        if self._under:
            raise self._read_only(path)
        with self._using(path) as (filesystem, name), contextlib.suppress(FileNotFoundError):
            filesystem.rm_file(name)

    def remove_tree(self, path: str) -> None:
        stat = self.stat(path)
        if stat is not None and not stat.is_dir:
            self.remove(path)
        elif stat is not None:
            for name in self.list(path) or ():
                self.remove_tree(posixpath.join(path, name))
            # A bucket has no folders, and to gcsfs `rmdir` means removing a bucket.
            if path != "/" and self._protocol not in _BUCKETS:
                with self._using(path) as (filesystem, name), contextlib.suppress(FileNotFoundError):
                    filesystem.rmdir(name)

    def _make_parents(self, filesystem: Any, path: str, name: str) -> None:
        # On an object store, making folders is needless and may create a bucket.
        if not filesystem.async_impl and self._protocol != "hf" and path.count("/") > 1:
            filesystem.makedirs(posixpath.dirname(name), exist_ok=True)

    def _stat(self, info: Mapping[str, Any]) -> Stat:
        if info["type"] == "directory":
            return FOLDER
        # In a chain, the details are those of a member, which say little of the file around it.
        version = "" if self._under else next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), "")
        return Stat(info["size"] or 0, version)

    @contextlib.contextmanager
    def _using(self, path: str) -> Iterator[tuple[Any, str]]:
        """The filesystem and its name for `path`. Its own messages may quote credentials, so they are not passed on."""
        url = self.url(path)
        try:
            filesystem = _filesystems.get(self.opening if self._under else self._identity, self._connect)
            if not self._under:
                # fsspec keeps listings for ever, and answers `info` from them.
                filesystem.invalidate_cache()
            yield filesystem, filesystem._strip_protocol(self._before + path[1:])
        except PotatoError:
            raise
        except FileNotFoundError:
            raise self.not_found(path) from None
        except PermissionError:
            raise AccessDeniedError(f"{url} was refused. Check the credentials, and that they allow this.") from None
        except TypeError:
            raise OptionError(
                f"the storage options for {url} ({', '.join(self._options) or 'none'}) are not ones that its "
                "filesystem takes. Check their names."
            ) from None
        except Exception as error:
            seen = getattr(error, "strerror", None) or type(error).__name__
            if seen == "NoCredentialsError":
                raise AccessDeniedError(
                    f"{url} needs a login, and none was found. If it is public, pass --anon."
                ) from None
            raise StoreUnavailableError(f"{url} cannot be used ({seen}). Check the URL and its options.") from None

    def _connect(self) -> Any:
        import fsspec

        url = self.url(self.path)
        if self._protocol not in fsspec.available_protocols() and self._protocol not in fsspec.registry:
            raise OptionError(f"{url} has the unknown scheme {self._protocol}://. Check it, or install its filesystem.")
        if self._under and self._protocol != "potato" and self._under[0].stat(self._under[1]) is None:
            raise self._under[0].not_found(self._under[1])
        options = {name: dict(value) if isinstance(value, Mapping) else value for name, value in self._options.items()}
        try:
            whole = self._before + self.path[1:] + self._query + self._after
            return fsspec.url_to_fs(whole, skip_instance_cache=True, **options)[0]
        except PotatoError:
            raise
        except ImportError as error:
            raise MissingDependencyError(f"{url} needs a package that is not installed. {error}") from error

    def _lock(self) -> "threading.RLock":
        return _locks.get(self.identity, threading.RLock)
