"""Azure Blob Storage, through adlfs."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from potato_core.storage import settings
from potato_core.storage.backends.bucket import BucketStore
from potato_core.storage.options import Options
from potato_core.storage.store import Stat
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

    def _object(self, path: str) -> Stat | None:
        return super(BucketStore, self).stat(path)

    def _entries(self, fs: Any, name: str, deep: bool, most: int) -> Iterable[Mapping[str, Any]]:
        found = fs.find(name, detail=True) if deep else fs.ls(name, detail=True)
        # Given a file, `find` answers with a list of its name.
        entries = found.values() if isinstance(found, dict) else () if deep else found
        return [entry for entry in entries if entry["name"].startswith(f"{name}/")]

    def _if_unchanged(self, seen: Stat) -> dict[str, Any]:
        from azure.core import MatchConditions

        return {"etag": seen.version, "match_condition": MatchConditions.IfNotModified}

    def _filesystem(self, options: dict[str, Any]) -> Any:
        fs = super()._filesystem({"max_concurrency": 4, **options, "use_listings_cache": False})
        # adlfs parses every name as a URL, and would cut it at a "#".
        fs._strip_protocol = lambda name: name.lstrip("/")
        # The SDK's own three retries save a long upload from starting again, but their pauses add up to a minute.
        # adlfs has no option for them, and passes its timeouts to only some calls.
        with contextlib.suppress(AttributeError):
            fs.service_client._config.retry_policy.get_backoff_time = lambda settings: 0.05
            connection = fs.service_client._pipeline._transport.connection_config
            connection.timeout = connection.read_timeout = settings.timeout()
        return fs
