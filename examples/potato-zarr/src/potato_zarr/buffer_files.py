"""The files of a replay buffer, in a folder or a zip, read through a `Source`."""

import zipfile
import zlib
from dataclasses import dataclass
from typing import Any

from potato_core.plugins import (
    CorruptDataError,
    IncompatibleError,
    Limit,
    PotatoError,
    ProcessCache,
    Source,
    list_names,
    natural_key,
    parse_json,
)

_MARKERS = ("meta/episode_ends/.zarray", "meta/episode_ends/zarr.json")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError)
# Open files stay out of the objects that Potato pickles and forks.
_archives = ProcessCache[zipfile.ZipFile](8)


@dataclass(frozen=True)
class Folder:
    source: Source

    def url(self, key: str) -> str:
        return f"{self.source.url}/{key}"

    def read(self, key: str) -> bytes | None:
        return self.source.read_bytes(key) if self.source.is_file(key) else None

    def folders(self, key: str) -> list[str]:
        if (entries := (self.source / key).list()) is None:
            raise IncompatibleError(f"{self.url(key)} cannot be listed. If the server has no listings, serve a zip.")
        return [entry.name for entry in entries if entry.is_dir()]

    def read_json(self, key: str) -> dict[str, Any] | None:
        if (data := self.read(key)) is None:
            return None
        try:
            value = parse_json(data.decode(), self.url(key))
        except ValueError as error:
            raise self.damaged(key, f"is not valid JSON ({error})") from None
        if not isinstance(value, dict):
            raise self.damaged(key, "is not a JSON object")
        return value

    def damaged(self, key: str, seen: str, next_step: str = "Copy or download it again.") -> CorruptDataError:
        return CorruptDataError(f"{self.url(key)} {seen}. {next_step}")


@dataclass(frozen=True)
class Zip(Folder):
    """`root` is the buffer's folder inside the zip, with its slash."""

    root: str

    def url(self, key: str) -> str:
        return f"{self.source.url}/{self.root}{key}"

    def read(self, key: str) -> bytes | None:
        archive = _archive(self.source)
        try:
            member = archive.getinfo(self.root + key)
        except KeyError:
            return None
        Limit.RECORD_BYTES.check(member.file_size, self.url(key))
        try:
            with archive.open(member) as file:
                return file.read(member.file_size + 1)
        except _ZIP_ERRORS as error:
            raise self.damaged(key, f"cannot be unzipped ({error})") from None

    def folders(self, key: str) -> list[str]:
        prefix = f"{self.root}{key}/"
        below = (name.removeprefix(prefix) for name in _archive(self.source).namelist() if name.startswith(prefix))
        return sorted({name.partition("/")[0] for name in below if "/" in name}, key=natural_key)


def find_buffer(source: Source) -> Folder | None:
    if not source.is_file():
        return Folder(source) if any(map(source.is_file, _MARKERS)) else None
    if not source.head().startswith(b"PK\3\4"):
        return None
    try:
        names = _archive(source).namelist()
    except CorruptDataError:
        # Report a broken zip only if its first entries are Zarr's, since it may belong to another format.
        if any(name in source.head() for name in (b".zgroup", b".zarray", b".zattrs", b"zarr.json", b".zarr/")):
            raise
        return None
    roots = sorted({name.rpartition("meta/episode_ends/")[0] for name in names if name.endswith(_MARKERS)})
    if len(roots) > 1:
        raise source.damaged(f"holds several replay buffers: {list_names(roots)}", "Unzip it, and open one.")
    return Zip(source, roots[0]) if roots else None


def _archive(source: Source) -> zipfile.ZipFile:
    try:
        return _archives.get(source.key, lambda: zipfile.ZipFile(source.open()))
    except _ZIP_ERRORS as error:
        # zipfile reports a store's failure as a bad zip.
        if isinstance(error.__context__, PotatoError):
            raise error.__context__ from None
        raise source.damaged(f"is a zip that is cut off or damaged ({error})") from None
