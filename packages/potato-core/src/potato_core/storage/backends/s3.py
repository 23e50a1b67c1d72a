"""Amazon S3 and the servers that speak its protocol, through s3fs.

Only reads are sent from here, signed by botocore. Through s3fs a range costs about twice the CPU, or more:
`python -m benchmarks.ranges` measures both.
"""

import base64
import contextlib
import hashlib
import io
import os
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from potato_core.model.errors import PotatoError
from potato_core.model.runtime.dependencies import require
from potato_core.storage import settings
from potato_core.storage.backends import bucket
from potato_core.storage.backends.bucket import BucketStore
from potato_core.storage.caches import ProcessCache
from potato_core.storage.faults import Cause, Fault, from_error, unless_gateway
from potato_core.storage.http.ranged import FIRST_LOOK, entity_tag, get_range, size_and_head
from potato_core.storage.http.transport import Request, send
from potato_core.storage.options import Options
from potato_core.storage.retrying import Value, retrying_request
from potato_core.storage.store import FOLDER, Stat
from potato_core.storage.urls import Link, redact

# S3 takes a signature for 15 minutes, and botocore renews credentials at least 10 before they expire.
_SIGNATURE_SECONDS = 120
# S3 sends blanks for as long as these take, which may be minutes.
_LONG = ("complete_multipart_upload", "copy_object", "upload_part_copy")
# These shape the connection and not the request, so with any of them s3fs sends the reads too.
_OF_THE_CONNECTION = {"client_cert", "proxies_config", "connector_args", "http_session_cls"}

_buckets_found = ProcessCache[None](64)


class _Signed(Exception):
    """Carries a signed request out of botocore, unsent."""


class S3Store(BucketStore):
    variables = ("AWS_",)

    def __init__(self, links: Sequence[Link], options: Options) -> None:
        super().__init__(links, options)
        endpoint = options.get("endpoint_url") or (options.get("client_kwargs") or {}).get("endpoint_url")
        endpoint = endpoint or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or ""
        self.identity = f"s3 {redact(str(endpoint)).rstrip('/')}"
        self._reads_through_s3fs = not _OF_THE_CONNECTION.isdisjoint(options.get("config_kwargs") or ())

    def copy(self, origin: str, stat: Stat, path: str) -> bool:
        try:
            self._use(path, self._check_bucket)
            return super().copy(origin, stat, path)
        except PotatoError:
            self._abort_uploads(path)
            raise

    def remove_tree(self, path: str) -> None:
        super().remove_tree(path)
        self._abort_uploads(path)

    def _object(self, path: str) -> Stat | None:
        def look(request: Request) -> Stat:
            with send(request.with_headers(FIRST_LOOK)) as reply:
                size, head = size_and_head(reply)
            return self._with_head(path, Stat(size, entity_tag(reply.headers)), head)

        if self._reads_through_s3fs:
            return super()._object(path)
        return self._use(path, lambda fs, name: _get(fs, name, look), Cause.ABSENT)

    def _read(self, path: str, stat: Stat, start: int, stop: int) -> bytes:
        if self._reads_through_s3fs:
            return super()._read(path, stat, start, stop)
        with self._connected(path) as (fs, name):
            key = self._key(path, stat)
            return _get(fs, name, lambda request: get_range(request, key, stat, start, stop, entity_tag))

    def _entries(self, fs: Any, name: str, deep: bool, most: int) -> Iterable[Mapping[str, Any]]:
        where, key, _ = fs.split_path(name)
        query = {"Bucket": where, "Prefix": key and f"{key}/", "Delimiter": "" if deep else "/"}
        while most > 0:
            page = fs.call_s3("list_objects_v2", **query)
            folders, files = page.get("CommonPrefixes", ()), page.get("Contents", ())
            yield from ({"name": f"{where}/{one['Prefix']}"} for one in folders)
            yield from ({**one, "name": f"{where}/{one['Key']}", "type": "file", "size": one["Size"]} for one in files)
            most = most - max(len(folders) + len(files), 1) if page.get("IsTruncated") else 0
            query["ContinuationToken"] = page.get("NextContinuationToken")

    def _upload(self, fs: Any, name: str, data: bytes | Path, **options: Any) -> None:
        self._check_bucket(fs, name)
        # An upload has at most 10,000 parts.
        part = max(bucket.UPLOAD_PART_BYTES, 0 if isinstance(data, bytes) else data.stat().st_size // 9_999)
        super()._upload(fs, name, data, chunksize=part, **options)

    def _replace(self, fs: Any, name: str, data: bytes, seen: Stat) -> None:
        self._upload(fs, name, data, IfMatch=f'"{seen.version}"')

    def _stat(self, info: Mapping[str, Any]) -> Stat:
        return FOLDER if info["type"] == "directory" else Stat(info["size"], entity_tag(info))

    def _check_bucket(self, fs: Any, name: str) -> None:
        """Some servers create a bucket at the first write to it."""

        def check() -> None:
            try:
                fs.call_s3("head_bucket", Bucket=fs.split_path(name)[0])
            except FileNotFoundError:
                raise Fault("HTTP 404", Cause.NO_BUCKET) from None
            except OSError:
                # A login may be allowed to write and not to ask this.
                pass

        _buckets_found.get((self._contact.server, fs.split_path(name)[0]), check)

    def _abort_uploads(self, path: str) -> None:
        """The parts of an unfinished upload are invisible, and are charged for. Not every login may list them."""

        def abort(fs: Any, name: str) -> None:
            where, key, _ = fs.split_path(name)
            for upload in fs.call_s3("list_multipart_uploads", Bucket=where, Prefix=key).get("Uploads", ()):
                if not key or f"{upload['Key']}/".startswith(f"{key}/"):
                    fs.abort_mpu(where, upload["Key"], upload["UploadId"])

        with contextlib.suppress(PotatoError):
            self._use(path, abort)

    def _library(self) -> Any:
        return require("s3fs", package="potato-core[s3]", purpose=f"Opening {self.url(self.path)}").S3FileSystem

    def _filesystem(self, options: dict[str, Any]) -> Any:
        from fsspec.asyn import sync

        client = options.get("client_kwargs") or {}
        if "region_name" in options:
            client["region_name"] = options.pop("region_name")
        config = {
            "connect_timeout": settings.connect_timeout(),
            "read_timeout": settings.timeout(),
            **dict.fromkeys(("request_checksum_calculation", "response_checksum_validation"), "when_required"),
            "max_pool_connections": 16,
            "retries": {"total_max_attempts": 1},
            **(options.get("config_kwargs") or {}),
        }
        # The key of an object that its owner encrypted must be given for a copy's origin too.
        extra = options.get("s3_additional_kwargs") or {}
        extra |= {f"CopySource{name}": extra[name] for name in extra if name.startswith("SSECustomer")}
        # Older versions of s3fs name the payer only for reads.
        extra |= {"RequestPayer": "requester"} if options.get("requester_pays") else {}
        own = {"client_kwargs": client, "config_kwargs": config, "s3_additional_kwargs": extra}
        own |= {"cache_regions": False, "use_listings_cache": False}
        fs = self._library()(**{"max_concurrency": 4, **options, **own})
        timeout = config["read_timeout"] or settings.timeout()
        fs.retries, fs._call_s3 = 1, partial(_request, fs._call_s3, timeout)
        # The class's `call_s3` would bypass that.
        fs.call_s3 = partial(sync, fs.loop, fs._call_s3)
        connected = fs.connect()

        async def keep_client(*_: Any, **__: Any) -> Any:
            """s3fs 2026.2 replaces a client that has sent nothing yet, and the new one would lack the handler."""
            return connected

        fs.set_session = keep_client
        if not self._reads_through_s3fs:
            connected.meta.events.register("before-send.s3.GetObject", _keep_unsent)
        connected.meta.events.register("before-send.s3", _make_resendable)
        verify = client.get("verify")
        verify = fs.session.get_config_variable("ca_bundle") or True if verify is None else verify
        fs.blank_request = Request("", {}, verify, config.get("proxies"), "nowhere", timeout)
        fs.signatures = ProcessCache[tuple[Request, float]](4096)
        return fs

    def _login_advice(self) -> str:
        if self._options.get("anon"):
            return "It is not open to anonymous users: leave out --anon, and give credentials."
        return (
            "Check or renew the credentials, and that they allow this. For a public bucket, pass --anon; "
            "for one that charges its readers, the storage option requester_pays."
        )


async def _request(call: Any, timeout: float, method: str, *arguments: Any, **parameters: Any) -> Any:
    """Every request that s3fs makes, under the retry policy."""
    import asyncio

    body = parameters.get("Body")
    # Object Lock wants a checksum, and many servers refuse botocore's newer kinds. A directory bucket takes no MD5.
    if body is not None and not parameters["Bucket"].endswith("--x-s3"):
        parameters["ContentMD5"] = base64.b64encode(hashlib.md5(body, usedforsecurity=False).digest()).decode()
    deadline = settings.deadline(len(body or b""), 15 * timeout if method in _LONG else timeout)

    async def attempt() -> Any:
        try:
            return await asyncio.wait_for(call(method, *arguments, **parameters), deadline)
        except FileNotFoundError as error:
            if method != "list_objects_v2":
                raise
            raise unless_gateway(from_error(error)) from None

    return await retrying_request(attempt)


def _get(fs: Any, name: str, use: Callable[[Request], Value]) -> Value:
    """Use the GET that botocore would send. Its signature does not cover `Range`, so one serves many ranges."""
    request, made = fs.signatures.peek(name) or (fs.blank_request, 0)
    if abs(time.time() - made) > _SIGNATURE_SECONDS:
        where, key, version = fs.split_path(name)
        try:
            fs.call_s3("get_object", Bucket=where, Key=key, **({"VersionId": version} if version else {}))
        except _Signed as signed:
            headers = {header: os.fsdecode(value) for header, value in signed.args[0].headers.items()}
            request = fs.blank_request._replace(url=signed.args[0].url, headers=headers)
        fs.signatures.put(name, (request, time.time()))
    try:
        return use(request)
    except Fault as fault:
        if fault.cause is not Cause.REFUSED or fault.status not in (301, 302, 307, 400):
            raise unless_gateway(fault) from None
        # botocore learns a bucket's region from a request of its own, and then signs for it.
        fs.signatures.clear()
        with contextlib.suppress(FileNotFoundError, PermissionError):
            fs.call_s3("head_object", Bucket=fs.split_path(name)[0], Key=fs.split_path(name)[1])
        raise Fault(f"keeps answering with {fault.seen}") from None


def _keep_unsent(request: Any, **_: Any) -> None:
    raise _Signed(request)


class _Resendable:
    """A body that is read from its start each time. Before 3.14.4, aiohttp resends only the unread rest of a file."""

    def __init__(self, body: io.BytesIO) -> None:
        self._data, self.seek = memoryview(body.getvalue()), body.seek

    async def __aiter__(self) -> AsyncIterator[memoryview]:
        for start in range(0, len(self._data), 1 << 18):
            yield self._data[start : start + (1 << 18)]


def _make_resendable(request: Any, **_: Any) -> None:
    if isinstance(request.body, io.BytesIO):
        request.body = _Resendable(request.body)
