"""From a URL to a store and a path in it."""

import os
from collections.abc import Mapping
from typing import Any

from potato_core.storage.local import LocalStore
from potato_core.storage.store import Store


def connect(url: str, options: Mapping[str, Any]) -> tuple[Store, str]:
    if "://" not in url or url.startswith("file://"):
        return LocalStore(), os.path.abspath(os.path.expanduser(url.removeprefix("file://")))
    from potato_core.storage.remote import RemoteStore

    store = RemoteStore(url, options)
    return store, store.path
