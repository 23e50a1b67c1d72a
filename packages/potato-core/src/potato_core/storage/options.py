"""Deciding which storage options are meant for which store."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from potato_core.storage.urls import CACHES, Link, canonical, origin

Options: TypeAlias = Mapping[str, Any]

OF_FSSPEC = "use_listings_cache listings_expiry_time max_paths skip_instance_cache"
_NAMES = {
    protocol: frozenset(f"{names} {OF_FSSPEC}".split())
    for protocol, names in {
        "s3": "key secret token username password profile session endpoint_url use_ssl client_kwargs config_kwargs "
        "s3_additional_kwargs requester_pays version_aware cache_regions max_concurrency default_block_size "
        "default_cache_type default_fill_cache fixed_upload_size region_name",
        "gs": "token project access endpoint_url requester_pays default_location version_aware consistency "
        "block_size cache_timeout requests_timeout timeout session_kwargs",
        "http": "headers auth ssl proxy cookies params client_kwargs block_size",
        "hf": "token endpoint block_size",
    }.items()
}
# Stores' names that are also options' names, such as "headers", must not be taken for a nesting.
_OPTION_NAMES = frozenset().union(*_NAMES.values(), {"target_options", "credential", "credentials"})


def options_for(link: Link, options: Options) -> dict[str, Any]:
    """What the store at the end of a chain gets: the flat options, unless they are plainly another's, then its own."""
    flat = _flat(options)
    owners = _owners(flat)
    if owners and link.protocol in _NAMES and link.protocol not in owners:
        flat = {}
    anon = {"anon": options["anon"]} if "anon" in options else {}
    by_host = options.get(origin(link), {}) if link.protocol == "http" else {}
    return {**anon, **flat, **nested_for(link.protocol, options), **by_host}


def nested_for(protocol: str, options: Options) -> dict[str, Any]:
    """The options given under a protocol's name, or under another name for it."""
    found = {"cache_storage": options["cache_storage"]} if protocol in CACHES and "cache_storage" in options else {}
    for name, value in options.items():
        if _is_nested(name, value) and canonical(name) == protocol:
            found.update(value)
    return found


def passed_on(options: Options, referrer: Link, target: Link) -> dict[str, Any]:
    """The options for a URL that a file names. `referrer` and `target` are the ends of their chains."""
    nested = {name: value for name, value in options.items() if _is_nested(name, value) or name == "anon"}
    if referrer.protocol == "file":
        flat = _flat(options)
        owners = _owners(flat)
        if "token" in flat and owners == {"gs", "hf"}:
            owners = {"hf" if str(flat["token"]).startswith("hf_") else "gs"}
        is_meant = target.protocol in (*owners, "file") or not owners
        return dict(options) if is_meant else nested
    if referrer.protocol == target.protocol and (
        target.protocol in ("s3", "gs", "hf") or origin(referrer) == origin(target)
    ):
        return dict(options)
    # A remote file chooses the host, so only options that name a host may follow it there.
    unsafe = {"http"} | ({target.protocol} - _NAMES.keys())
    return {name: value for name, value in nested.items() if canonical(name) not in unsafe}


def digest(options: Options, *variables: str) -> str:
    """Tells one login from another, counting the environment variables that start with any of `variables`."""
    environment = [(name, os.environ[name]) for name in os.environ if name.startswith(variables)]
    return hashlib.sha256(ascii((sorted(options.items()), environment)).encode()).hexdigest()


def _is_nested(name: str, value: Any) -> bool:
    return isinstance(value, Mapping) and name not in _OPTION_NAMES and not name.endswith("_kwargs")


def _flat(options: Options) -> dict[str, Any]:
    shared = ("anon", "cache_storage")
    return {name: value for name, value in options.items() if not _is_nested(name, value) and name not in shared}


def _owners(flat: Options) -> set[str]:
    """The stores that know every one of these options."""
    owners = {protocol for protocol, names in _NAMES.items() if flat.keys() <= names}
    if "token" in flat and not flat.keys() & {"key", "username"}:
        owners.discard("s3")
    if "aws_access_key_id" in flat.get("client_kwargs", ()):
        owners.discard("http")
    return owners
