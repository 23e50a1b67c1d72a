"""Amazon S3, and the servers that speak its protocol.

Uploads are cut into parts here: s3fs's files take their bytes in order, and retry in a way of their own.
"""

import contextlib
import os
import re
from collections.abc import Callable
from typing import Any

from potato_core.model.errors import AccessDeniedError, PotatoError, SourceChangedError
from potato_core.storage.bucket import Bucket, Page
from potato_core.storage.concurrency import concurrently
from potato_core.storage.options import Options
from potato_core.storage.process_cache import ProcessCache
from potato_core.storage.ranged import FIRST_LOOK, entity_tag, size_and_head
from potato_core.storage.retrying import StaleLogin, Transient
from potato_core.storage.s3_client import Rejected, S3Client
from potato_core.storage.store import FOLDER, ReadRange, Stat
from potato_core.storage.transport import Reply, Request, send
from potato_core.storage.urls import redact

_UPLOAD_PART = 16 << 20
_MOST_PARTS = 10_000
# A larger copy keeps S3 silent for longer than a timeout allows.
_COPY_PART = 256 << 20
_BAD_LOGIN = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "TokenRefreshRequired")
_ADVICE = {
    "InvalidObjectState": "It is in an archive storage class: restore it first.",
    "RequestTimeTooSkewed": "Set this machine's clock.",
}

_buckets_found = ProcessCache(64)


class S3(Bucket):
    scheme = "s3"

    def __init__(self, options: Options) -> None:
        super().__init__(options, "AWS_", "POTATO_TIMEOUT")
        endpoint = options.get("endpoint_url") or (options.get("client_kwargs") or {}).get("endpoint_url")
        endpoint = endpoint or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or ""
        self._identity = f"s3 {redact(str(endpoint)).rstrip('/')}"

    @property
    def identity(self) -> str:
        return self._identity

    def put(self, path: str, size: int, read: ReadRange) -> None:
        self._check_bucket(path)
        if size <= _UPLOAD_PART:
            self._call(path, "put_object", Body=read(0, size))
            return

        def upload(start: int, stop: int, **part: Any) -> str:
            return self._call(path, "upload_part", Body=read(start, stop), **part)["ETag"]

        self._in_parts(path, size, _UPLOAD_PART, upload)

    def put_if(self, path: str, data: bytes, seen: Stat | None) -> None:
        self._check_bucket(path)
        condition = {"IfNoneMatch": "*"} if seen is None else {"IfMatch": f'"{seen.version}"'}
        if self._call(path, "put_object", tolerated=(404, 409, 412, 501), Body=data, **condition) == 501:
            self.put(path, len(data), lambda start, stop: data)

    def copy(self, origin: str, stat: Stat, path: str) -> bool:
        bucket, key = self._split(origin)
        source: Options = {"CopySource": {"Bucket": bucket, "Key": key}, "CopySourceIfMatch": f'"{stat.version}"'}

        def copy_part(start: int, stop: int, **part: Any) -> str:
            reply = self._call(path, "upload_part_copy", CopySourceRange=f"bytes={start}-{stop - 1}", **source, **part)
            return reply["CopyPartResult"]["ETag"]

        # The key of an object that its owner encrypted must be given for the origin too.
        extra = self._options.get("s3_additional_kwargs") or {}
        source = {**source, **{f"CopySource{name}": extra[name] for name in extra if name.startswith("SSECustomer")}}
        self._check_bucket(path)
        # Not every server heeds the condition.
        if self._object(origin) != stat:
            return False
        try:
            if stat.size <= _COPY_PART:
                self._call(path, "copy_object", **source)
            else:
                self._in_parts(path, stat.size, _COPY_PART, copy_part)
        except (PermissionError, FileNotFoundError, SourceChangedError):
            # This login may not see the origin. If the fault is another, the streamed copy will name it.
            return False
        return True

    def remove(self, path: str) -> None:
        self._call(path, "delete_object", tolerated=(404,))

    def remove_tree(self, path: str) -> None:
        super().remove_tree(path)
        self._remove_empty_folders(path)
        # The parts of a killed upload are invisible, and are charged for. Not every login may list them.
        with contextlib.suppress(PotatoError):
            bucket = self._split(path)[0]
            for upload in self._call(path, "list_multipart_uploads", Prefix=self._prefix(path)).get("Uploads", ()):
                self._call(f"/{bucket}/{upload['Key']}", "abort_multipart_upload", UploadId=upload["UploadId"])

    def _remove_empty_folders(self, path: str) -> None:
        """A server that keeps real folders goes on listing them for a while."""
        entries = self.list(path)
        for name in [name for name, stat in (entries or {}).items() if stat == FOLDER]:
            self._remove_empty_folders(f"{path}/{name}")
            self.remove(f"{path}/{name}/")
        if entries is not None and not self.is_root(path):
            self.remove(f"{path}/")

    def _check_bucket(self, path: str) -> None:
        """Some servers create a bucket at the first write to it."""

        def check() -> None:
            if self._call(path, "head_bucket", tolerated=(400, 403, 404)) == 404:
                raise self._no_bucket(path)

        _buckets_found.get((self._login, self._split(path)[0]), check)

    def _in_parts(self, path: str, size: int, part_size: int, send_part: Callable[..., str]) -> None:
        part_size = max(part_size, -(-size // _MOST_PARTS))
        upload = self._call(path, "create_multipart_upload")["UploadId"]

        def part(start: int) -> dict[str, Any]:
            number = start // part_size + 1
            tag = send_part(start, min(start + part_size, size), UploadId=upload, PartNumber=number)
            return {"PartNumber": number, "ETag": tag}

        try:
            parts = concurrently(part, range(0, size, part_size), width=4)
            self._call(path, "complete_multipart_upload", UploadId=upload, MultipartUpload={"Parts": parts})
        except BaseException:
            with contextlib.suppress(PotatoError):
                self._call(path, "abort_multipart_upload", UploadId=upload)
            raise

    def _object(self, path: str) -> Stat | None:
        def look() -> Stat | None:
            with send(self._request(path).with_headers(FIRST_LOOK)) as reply:
                if reply.status not in (200, 206, 416):
                    code = _error_code(reply)
                    if reply.status == 404 and code != "NoSuchBucket":
                        return None
                    raise self._rejection(path, reply.status, code)
                size, head = size_and_head(reply)
            stat = Stat(size, entity_tag(reply.headers.get("ETag")))
            self._keep_head(path, stat, head)
            return stat

        return self._retrying(path, look)

    def _page(self, path: str, prefix: str, deep: bool, most: int, token: str | None) -> Page:
        query = ({} if deep else {"Delimiter": "/"}) | ({"ContinuationToken": token} if token else {})
        reply = self._call(path, "list_objects_v2", tolerated=(404,), Prefix=prefix, MaxKeys=most, **query)
        if reply == 404:
            raise self._no_bucket(path)
        entries = {one["Key"]: Stat(one["Size"], entity_tag(one.get("ETag"))) for one in reply.get("Contents", ())}
        entries |= {one["Prefix"]: FOLDER for one in reply.get("CommonPrefixes", ())}
        return Page(entries, reply.get("NextContinuationToken") if reply.get("IsTruncated") else None)

    def _call(self, path: str, operation: str, tolerated: tuple[int, ...] = (), **parameters: Any) -> Any:
        """The reply, or its status if that is a tolerated one."""
        url, (bucket, key) = self.url(path), self._split(path)
        is_of_bucket = operation.startswith("list_") or operation == "head_bucket"
        parameters |= {"Bucket": bucket} if is_of_bucket else {"Bucket": bucket, "Key": key}

        def attempt() -> Any:
            try:
                return self._client(path).call(url, operation, **parameters)
            except Rejected as rejected:
                if rejected.status in tolerated and rejected.code not in ("NoSuchBucket", *_BAD_LOGIN):
                    return rejected.status
                raise self._explained(path, rejected.status, rejected.code) from None

        return self._retrying(path, attempt)

    def _client(self, path: str) -> S3Client:
        return self._kept_client(lambda: S3Client(self.url(path), self._options))

    def _request(self, path: str) -> Request:
        try:
            return self._client(path).signed_get(self.url(path), *self._split(path))
        except Rejected as rejected:
            # Signing sends nothing, except to get credentials.
            raise StaleLogin(self._refusal(path, 403, rejected.code)) from None

    def _is_other_version(self, reply: Reply, stat: Stat) -> bool:
        tag = entity_tag(reply.headers.get("ETag"))
        return bool(tag and stat.version) and tag != stat.version

    def _failure(self, path: str, reply: Reply) -> Exception:
        return self._rejection(path, reply.status, _error_code(reply))

    def _rejection(self, path: str, status: int, code: str) -> Exception:
        if status in (301, 302, 307, 400) and code not in _BAD_LOGIN:
            # botocore learns a bucket's region from a request of its own, and then signs for it.
            answer = self._call(path, "head_object", tolerated=(400, 403, 404))
            self._client(path).forget_signatures()
            if answer != 400:
                return Transient(f"keeps answering with HTTP {status} {code}".strip())
        return self._explained(path, status, code)

    def _explained(self, path: str, status: int, code: str) -> Exception:
        if code == "NoSuchBucket":
            return self._no_bucket(path)
        if code == "NoSuchKey":
            return self.removed(path)
        if status == 412:
            return self.changed(path)
        if code in _BAD_LOGIN:
            return StaleLogin(self._refusal(path, 403, code))
        if code in _ADVICE:
            return AccessDeniedError(f"{self.url(path)} was refused by the server ({code}). {_ADVICE[code]}")
        return self._refusal(path, status, code)

    def _login_advice(self) -> str:
        if self._options.get("anon"):
            return "It is not open to anonymous users: leave out --anon, and give credentials."
        return (
            "Check the credentials, and that they allow this. For a public bucket, pass --anon; "
            "for one that charges its readers, the storage option requester_pays."
        )


def _error_code(reply: Reply) -> str:
    match = re.search(rb"<Code>(\w{1,64})</Code>", reply.read(4096))
    return match[1].decode() if match else ""
