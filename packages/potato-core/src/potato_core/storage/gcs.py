"""Google Cloud Storage, through its JSON API. gcsfs finds the credentials and the endpoint.

The requests are made here for the reasons in `transport`, and so that a lock can be replaced only if it is unchanged.
"""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from potato_core.model.dependencies import require
from potato_core.model.errors import AccessDeniedError, PotatoError
from potato_core.storage.bucket import Bucket, Page
from potato_core.storage.options import Options
from potato_core.storage.retrying import StaleLogin, Transient
from potato_core.storage.store import FOLDER, ReadRange, Stat
from potato_core.storage.transport import Reply, Request, send
from potato_core.storage.urls import redact

# A multiple of 256 KiB, as resumable uploads require.
_UPLOAD_PART = 16 << 20
_FIELDS = "name,size,generation,crc32c"
_BINARY = {"Content-Type": "application/octet-stream"}
_JSON = {"Content-Type": "application/json"}


class _Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    content: Any


class GCS(Bucket):
    scheme = "gs"

    def __init__(self, options: Options) -> None:
        super().__init__(options, "GOOGLE_", "STORAGE_EMULATOR_HOST")
        endpoint = options.get("endpoint_url") or os.environ.get("STORAGE_EMULATOR_HOST", "")
        self._identity = f"gs {redact(str(endpoint)).rstrip('/')}"

    @property
    def identity(self) -> str:
        return self._identity

    def put(self, path: str, size: int, read: ReadRange) -> None:
        if 0 < size <= _UPLOAD_PART:
            self._call(path, "POST", self._upload(path, "media"), read(0, size), _BINARY)
            return
        session = self._call(path, "POST", self._upload(path, "resumable"), b"{}", _JSON).headers["Location"]
        if not size:
            self._call(path, "PUT", session, b"", _BINARY)
        start = 0
        # Nothing shows until the last part is in, and a session that is given up expires.
        while start < size:
            stop = min(start + _UPLOAD_PART, size)
            headers = {"Content-Range": f"bytes {start}-{stop - 1}/{size}", **_BINARY}
            answer = self._call(path, "PUT", session, read(start, stop), headers, tolerated=(308,))
            kept = int(answer.headers.get("Range", "--1").split("-", 1)[1]) + 1 if answer.status == 308 else size
            if kept <= start or (kept == size) != (answer.status != 308) or kept > stop:
                raise self._refusal(path, answer.status, "the upload does not advance")
            start = kept

    def put_if(self, path: str, data: bytes, seen: Stat | None) -> None:
        address = self._upload(path, "media", ifGenerationMatch=_generation(seen) if seen else "0")
        self._call(path, "POST", address, data, _BINARY, tolerated=(412,))

    def copy(self, origin: str, stat: Stat, path: str) -> bool:
        if self._object(origin) != stat:
            return False
        query = {"ifSourceGenerationMatch": _generation(stat)}
        while True:
            address = self._address(path, f"storage/v1/{self._name(origin)}/rewriteTo/{self._name(path)}", **query)
            answer = self._call(path, "POST", address, b"{}", _JSON, tolerated=(401, 403, 404, 412, 501))
            if answer.status != 200 or answer.content["done"]:
                return answer.status == 200
            query["rewriteToken"] = answer.content["rewriteToken"]

    def remove(self, path: str) -> None:
        self._call(path, "DELETE", self._address(path, f"storage/v1/{self._name(path)}"), tolerated=(404,))

    def _object(self, path: str) -> Stat | None:
        address = self._address(path, f"storage/v1/{self._name(path)}", fields=_FIELDS)
        answer = self._call(path, "GET", address, tolerated=(404,))
        return None if answer.status == 404 else _stat(answer.content)

    def _page(self, path: str, prefix: str, deep: bool, most: int, token: str | None) -> Page:
        query = {"prefix": prefix, "maxResults": str(most), "fields": f"items({_FIELDS}),prefixes,nextPageToken"}
        query |= ({} if deep else {"delimiter": "/"}) | ({"pageToken": token} if token else {})
        address = self._address(path, f"storage/v1/b/{_quote(self._split(path)[0])}/o", **query)
        content = self._call(path, "GET", address).content
        entries = {item["name"]: _stat(item) for item in content.get("items", ())}
        return Page(entries | dict.fromkeys(content.get("prefixes", ()), FOLDER), content.get("nextPageToken"))

    def _call(
        self,
        path: str,
        method: str,
        address: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        tolerated: tuple[int, ...] = (),
    ) -> _Answer:
        def attempt() -> _Answer:
            request = Request(address, {**self._authorisation(path), **(headers or {})}, follows_redirects=False)
            with send(request, method, body) as reply:
                if reply.status in tolerated:
                    return _Answer(reply.status, reply.headers, None)
                if reply.status >= 300:
                    raise self._no_bucket(path) if reply.status == 404 else self._failure(path, reply)
                has_content = method == "GET" or "/rewriteTo/" in address
                return _Answer(reply.status, reply.headers, reply.json() if has_content else None)

        return self._retrying(path, attempt)

    def _failure(self, path: str, reply: Reply) -> Exception:
        if reply.status == 401:
            return StaleLogin(self._refusal(path, 401))
        if reply.status == 400 and b"requester pays" in reply.read(4096).lower():
            return AccessDeniedError(
                f"{self.url(path)} is in a bucket that charges its readers. "
                "Name the project that pays in the storage option requester_pays."
            )
        return super()._failure(path, reply)

    def _request(self, path: str) -> Request:
        address = self._address(path, f"download/storage/v1/{self._name(path)}", alt="media")
        # Without this, an object stored with gzip would be unpacked on the way, and lose its ranges.
        return Request(address, {**self._authorisation(path), "Accept-Encoding": "gzip"})

    def _is_other_version(self, reply: Reply, stat: Stat) -> bool:
        return reply.headers.get("X-Goog-Generation") not in (None, _generation(stat))

    def _name(self, path: str) -> str:
        bucket, key = self._split(path)
        return f"b/{_quote(bucket)}/o/{_quote(key)}"

    def _upload(self, path: str, kind: str, **query: str) -> str:
        bucket, key = self._split(path)
        return self._address(path, f"upload/storage/v1/b/{_quote(bucket)}/o", uploadType=kind, name=key, **query)

    def _address(self, path: str, route: str, **query: str) -> str:
        client = self._client(path)
        if payer := client.requester_pays:
            query["userProject"] = payer if isinstance(payer, str) else client.project
        endpoint = client.base.removesuffix("/storage/v1/").rstrip("/")
        return f"{endpoint}/{route}?{urlencode(query, quote_via=quote, errors='surrogateescape')}".removesuffix("?")

    def _authorisation(self, path: str) -> dict[str, str]:
        headers: dict[str, str] = {}
        credentials = self._client(path).credentials
        try:
            credentials.apply(headers)
        except Exception as error:
            if type(error).__name__ == "TransportError":
                raise Transient("that renews the login does not answer") from None
            raise StaleLogin(self._unusable_login(path, error)) from None
        return headers

    def _client(self, path: str) -> Any:
        def connect() -> Any:
            require("gcsfs", package="potato-core[gcs]", purpose=f"Opening {self.url(path)}")
            from gcsfs.core import GCSFileSystem

            options = {**self._options, "skip_instance_cache": True}
            if options.pop("anon", False):
                options["token"] = "anon"
            try:
                return GCSFileSystem(**options)
            except Exception as error:
                raise self._unusable_login(path, error) from None

        return self._kept_client(connect)

    def _unusable_login(self, path: str, error: Exception) -> PotatoError:
        return AccessDeniedError(
            f"{self.url(path)} needs a login, and the Google one cannot be used ({type(error).__name__}). "
            "Run `gcloud auth application-default login`, or pass --anon if the bucket is public."
        )

    def _login_advice(self) -> str:
        if self._client("/").credentials.credentials is not None:
            return "Check the credentials, and that they allow this. For a public bucket, pass --anon."
        if self._options.get("anon") or self._options.get("token") == "anon":
            return "It is not open to anonymous users: leave out --anon, and give credentials."
        return (
            "No Google credentials were found, and it is not public, so --anon will not do. "
            "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
        )


def _quote(name: str) -> str:
    return quote(name, safe="", errors="surrogateescape")


def _stat(item: Mapping[str, Any]) -> Stat:
    return Stat(int(item["size"]), f"{item.get('generation', '')} {item.get('crc32c', '')}")


def _generation(stat: Stat) -> str:
    return stat.version.partition(" ")[0]
