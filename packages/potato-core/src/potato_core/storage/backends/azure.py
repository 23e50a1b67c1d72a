"""Azure Blob Storage, through adlfs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from potato_core.storage import settings
from potato_core.storage.backends.bucket import BucketStore
from potato_core.storage.faults import Cause, Fault, from_reply, unless_gateway
from potato_core.storage.http.ranged import span
from potato_core.storage.options import Options
from potato_core.storage.retrying import retrying_request, within_deadline
from potato_core.storage.store import SHORT, Stat
from potato_core.storage.urls import Link, redact


class AzureStore(BucketStore):
    variables = ("AZURE_",)

    def __init__(self, links: Sequence[Link], options: Options) -> None:
        super().__init__(links, options)
        # `az://box` and `abfs://box@account.dfs.core.windows.net` are one place, whatever the login.
        container, _, host = self._host.partition("@")
        text = options.get("connection_string") or os.environ.get("AZURE_STORAGE_CONNECTION_STRING", "")
        fields = dict(field.partition("=")[::2] for field in text.split(";"))
        account = fields.get("AccountName") or host.partition(".")[0] or options.get("account_name")
        account = account or os.environ.get("AZURE_STORAGE_ACCOUNT_NAME") or redact(fields.get("BlobEndpoint", ""))
        self.identity = f"az {account} {container}"

    def copy(self, origin: str, stat: Stat, path: str) -> bool:
        # Azure may finish a copy later, and shows an empty blob until then.
        return super().copy(origin, stat, path) and (self._object(path) or Stat(-1, "")).size == stat.size

    def _has_query(self, link: Link) -> bool:
        return "sig=" in link.path

    def _entries(self, fs: Any, name: str, deep: bool, most: int) -> Iterable[Mapping[str, Any]]:
        found = fs.find(name, detail=True) if deep else fs.ls(name, detail=True)
        # Given a file, `find` answers with a list of its name.
        entries = found.values() if isinstance(found, dict) else () if deep else found
        return [entry for entry in entries if entry["name"].startswith(f"{name}/")]

    def _replace(self, fs: Any, name: str, data: bytes, seen: Stat) -> None:
        from azure.core import MatchConditions

        self._upload(fs, name, data, etag=seen.version, match_condition=MatchConditions.IfNotModified)

    def _filesystem(self, options: dict[str, Any]) -> Any:
        fs = super()._filesystem({"max_concurrency": 4, **options, "use_listings_cache": False})
        # adlfs parses every name as a URL, and would cut it at a "#".
        fs._strip_protocol = lambda name: name.lstrip("/")
        # adlfs has no option for the SDK's retries, and passes its timeouts to only some calls.
        policy, transport = fs.service_client._config.retry_policy, fs.service_client._pipeline._transport
        policy.total_retries, policy.send = 0, partial(_request, policy.send)
        config = transport.connection_config
        config.timeout, config.read_timeout = settings.connect_timeout(), settings.timeout()
        return fs


async def _request(send: Any, request: Any) -> Any:
    """Every request that the SDK makes, under the retry policy. The SDK does not check a reply's position."""

    headers, body = request.http_request.headers, request.http_request.body
    position = body.tell() if hasattr(body, "seek") else None

    async def attempt() -> Any:
        if position is not None:
            body.seek(position)
        reply = (response := await within_deadline(send(request), headers)).http_response
        # A download's body is still to come.
        if not getattr(reply, "is_stream_consumed", True):
            await within_deadline(reply.read(), reply.headers)
        if reply.status_code >= 400:
            fault = unless_gateway(from_reply(reply.status_code, reply.headers))
            # adlfs would report a missing container as a missing file.
            if fault.cause in (Cause.BUSY, Cause.NO_BUCKET):
                raise fault
        elif reply.status_code == 206 and not headers["x-ms-range"].startswith(f"bytes={span(reply.headers)[0]}-"):
            raise Fault(SHORT)
        return response

    return await retrying_request(attempt)
