"""SFTP, through fsspec's filesystem on paramiko."""

import contextlib
import os
import weakref
from collections.abc import Sequence
from stat import S_ISDIR
from typing import Any

from potato_core.storage import settings
from potato_core.storage.backends.fsspec import FsspecStore
from potato_core.storage.faults import Cause
from potato_core.storage.options import Options
from potato_core.storage.store import Stat
from potato_core.storage.urls import Link


class SFTPStore(FsspecStore):
    lists_versions = True

    def __init__(self, links: Sequence[Link], options: Options) -> None:
        super().__init__(links, options)
        login, _, host = self._host.rpartition("@")
        port = "" if ":" in host.rpartition("]")[2] else f":{options.get('port', 22)}"
        self.identity = f"sftp {login.partition(':')[0] or options.get('username', '')} {host.lower()}{port}"
        self._whole = self._top

    def write_if(self, path: str, data: bytes, seen: Stat | None) -> None:
        if seen is not None:
            return super().write_if(path, data, seen)

        def claim(fs: Any, name: str) -> None:
            # SFTP's plain rename fails if the name is taken, and gives no reason. The caller reads the outcome.
            with contextlib.suppress(OSError):
                fs.ftp.rename(draft, name)

        draft = f"{path}.{os.urandom(6).hex()}"
        self.write(draft, data)
        self._use(path, claim)
        return self.remove(draft)

    def remove(self, path: str) -> None:
        self._change(path, lambda fs, name: fs.ftp.remove(name), Cause.ABSENT)

    def remove_tree(self, path: str) -> None:
        # fsspec would follow a link to a folder.
        is_folder = self._use(path, lambda fs, name: S_ISDIR(fs.ftp.lstat(name).st_mode), Cause.ABSENT)
        super().remove_tree(path) if is_folder else self.remove(path)

    def _has_query(self, link: Link) -> bool:
        return False

    def _cat(self, fs: Any, name: str, start: int, stop: int) -> bytes:
        # `cat_file` waits for each 32 KiB before it asks for the next.
        with fs.open(name) as file:
            return b"".join(file.readv([(start, stop - start)]))

    def _filesystem(self, options: dict[str, Any]) -> Any:
        timeouts = dict.fromkeys(("banner_timeout", "channel_timeout"), settings.timeout())
        fs = super()._filesystem({"timeout": settings.connect_timeout(), **timeouts, **options})
        fs.ftp.get_channel().settimeout(settings.timeout())
        # paramiko's thread would keep a dropped connection open for ever.
        weakref.finalize(fs, fs.client.close).atexit = False
        return fs
