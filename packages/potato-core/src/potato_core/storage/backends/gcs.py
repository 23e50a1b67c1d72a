"""Google Cloud Storage, through gcsfs."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from potato_core.model.runtime.dependencies import require
from potato_core.storage import settings
from potato_core.storage.backends import bucket
from potato_core.storage.backends.bucket import BucketStore
from potato_core.storage.faults import Cause, Fault, from_error, from_reply
from potato_core.storage.http.ranged import checked_length
from potato_core.storage.options import Options
from potato_core.storage.retrying import retrying_request, within_deadline
from potato_core.storage.store import FOLDER, SHORT, Stat
from potato_core.storage.urls import Link, redact


class GCSStore(BucketStore):
    variables = ("GOOGLE_", "STORAGE_EMULATOR_HOST")

    def __init__(self, links: Sequence[Link], options: Options) -> None:
        super().__init__(links, options)
        endpoint = options.get("endpoint_url") or os.environ.get("STORAGE_EMULATOR_HOST", "")
        self.identity = f"gs {redact(str(endpoint)).rstrip('/')}"

    def _object(self, path: str) -> Stat | None:
        return self._use(path, lambda fs, name: self._stat(self._call(fs, "get_object", name)), Cause.ABSENT)

    def _read(self, path: str, stat: Stat, start: int, stop: int) -> bytes:
        """`cat_file` makes the same request, and drops the headers that show which bytes of which generation came."""
        with self._connected(path) as (fs, name):
            # Without `Accept-Encoding`, an object stored with gzip would be unpacked on the way, and lose its ranges.
            asked = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "gzip"}
            headers, data = self._call(fs, "call", "GET", fs.url(name), headers=asked)
        if headers.get("X-Goog-Generation") not in (None, stat.version.partition(" ")[0]):
            raise self.changed(path)
        if "Content-Range" not in headers and len(data) == stat.size:
            return data[start:stop]
        if len(data) != checked_length(headers, stat, start, stop):
            raise Fault(SHORT)
        return data

    def _entries(self, fs: Any, name: str, deep: bool, most: int) -> Iterable[Mapping[str, Any]]:
        files, folders = self._call(fs, "do_list_objects", name, max_results=most, delimiter="" if deep else "/")
        return [*files, *({"name": f"{name.partition('/')[0]}/{folder}"} for folder in folders)]

    def _upload(self, fs: Any, name: str, data: bytes | Path, **options: Any) -> None:
        super()._upload(fs, name, data, chunksize=bucket.UPLOAD_PART_BYTES, **options)

    def _replace(self, fs: Any, name: str, data: bytes, seen: Stat) -> None:
        # Only the newest gcsfs has an option for this condition.
        where, key, _ = fs.split_path(name)
        query = {"uploadType": "media", "name": key, "ifGenerationMatch": seen.version.partition(" ")[0]}
        address = f"{fs.base.removesuffix('storage/v1/')}upload/storage/v1/b/{where}/o"
        self._call(fs, "call", "POST", address, data=data, **query)

    def _stat(self, info: Mapping[str, Any]) -> Stat:
        version = f"{info.get('generation', '')} {info.get('crc32c', '')}"
        return FOLDER if info["type"] == "directory" else Stat(info["size"], version)

    def _call(self, fs: Any, method: str, *arguments: Any, **options: Any) -> Any:
        # gcsfs would renew the login inside its own retries, and hold up every other request meanwhile.
        try:
            fs.credentials.maybe_refresh()
        except Exception as error:
            raise _of_the_login(error) from None
        try:
            return super()._call(fs, method, *arguments, **options)
        except Fault as fault:
            # A token may be refused before the time that it was issued for.
            with contextlib.suppress(Exception):
                if fault.status == 401:
                    fs.credentials.maybe_refresh(refresh_buffer=86_400)
            raise

    def _library(self) -> Any:
        require("gcsfs", package="potato-core[gcs]", purpose=f"Opening {self.url(self.path)}")
        # The package's default class sends some requests by gRPC, which does not survive a fork.
        from gcsfs.core import GCSFileSystem

        return GCSFileSystem

    def _filesystem(self, options: dict[str, Any]) -> Any:
        from urllib.request import getproxies

        import aiohttp

        has_proxy = bool(getproxies().keys() & {"http", "https"})
        session = {"trust_env": has_proxy, "auto_decompress": False, **(options.get("session_kwargs") or {})}
        session["middlewares"] = (_request, *session.get("middlewares", ()))
        silence = aiohttp.ClientTimeout(sock_connect=settings.connect_timeout(), sock_read=settings.timeout())
        own = {"session_kwargs": session, "use_listings_cache": False}
        try:
            return self._library()(**{"requests_timeout": session.get("timeout", silence), **options, **own})
        except Exception as error:
            raise _of_the_login(error) from None

    def _login_advice(self) -> str:
        if self._options.get("token") == "anon":
            return "It is not open to anonymous users: leave out --anon, and give credentials."
        return (
            "Run `gcloud auth application-default login` or set GOOGLE_APPLICATION_CREDENTIALS, and check that the "
            "login allows this. For a public bucket, pass --anon."
        )


def _of_the_login(error: Exception) -> Fault:
    fault = from_error(error)
    return fault if fault.cause is Cause.BUSY else Fault(f"no usable login: {type(error).__name__}", Cause.LOGIN)


async def _request(request: Any, handler: Any) -> Any:
    """Every request that gcsfs makes, under the retry policy. A `Fault` passes by the library's own retries."""

    async def attempt() -> Any:
        response = await within_deadline(handler(request), request.headers)
        body = await within_deadline(response.read(), response.headers)
        is_of_upload = "upload_id" in request.url.query
        if is_of_upload and request.method == "DELETE":
            # It stands for a cancelled upload. Another status would hide why gcsfs cancels it.
            response.status = 499
        if response.status < 400 or response.status == 499:
            return response
        fault = from_reply(response.status, response.headers, body)
        if response.status == 416:
            fault.cause = Cause.CHANGED
        elif response.status in (400, 404, 410) and is_of_upload:
            # The session has expired, or has refused a part that was sent twice. The file starts again.
            fault = Fault(f"the upload session was lost: {fault.seen}", Cause.BROKEN)
        elif fault.cause is Cause.ABSENT and request.url.raw_path.partition("/b/")[2].split("/")[1:] == ["o"]:
            fault.cause = Cause.NO_BUCKET
        raise fault

    if "Range" not in request.headers:
        request.headers["Accept-Encoding"] = "identity"
    try:
        return await retrying_request(attempt)
    except Exception as error:
        raise from_error(error) from None
