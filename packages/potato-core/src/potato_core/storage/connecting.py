"""From a URL to a store and a path in it. Nothing is read, and no client is loaded."""

import os
import posixpath
from collections.abc import Sequence
from urllib.parse import unquote

from potato_core.model.errors import OptionError
from potato_core.storage.fallback import needs_library, with_configured
from potato_core.storage.local import LocalStore
from potato_core.storage.options import Options, nested_for, options_for
from potato_core.storage.refused import Refused
from potato_core.storage.store import Store
from potato_core.storage.urls import CACHES, Link, redact, unusable_login


def connect(links: Sequence[Link], options: Options) -> tuple[Store, str]:
    if any(map(unusable_login, links)):
        url = redact("::".join(link.text for link in links))
        message = (
            f"{url} was given with a login that cannot be used there. A bucket's goes in the storage options or the "
            "environment; in any other URL, write the password's / as %2F and its ? as %3F."
        )
        return Refused(url, OptionError, message), "/" + posixpath.basename(url)
    return _chained(links, options) if len(links) > 1 else _direct(links[0], options)


def _direct(link: Link, options: Options) -> tuple[Store, str]:
    if link.protocol == "file":
        return LocalStore(), _local_path(link)
    own: Options = options_for(link, options)
    path = "/" + link.path.strip("/")
    if link.protocol in ("s3", "gs"):
        from potato_core.storage.gcs import GCS
        from potato_core.storage.s3 import S3

        own = with_configured(link.protocol, own)
        if not needs_library(link.protocol, own):
            return (S3(own) if link.protocol == "s3" else GCS(own)), path
    if link.protocol == "hf" and not path.startswith("/buckets/"):
        from potato_core.storage.hub import Hub

        return Hub(own), path
    if link.protocol == "http":
        from potato_core.storage.website import Website

        site = Website(link, own)
        return site, site.path
    from potato_core.storage.generic import Generic

    other = Generic([link], _as_fsspec_takes(link, own), None)
    return other, other.path


def _chained(links: Sequence[Link], options: Options) -> tuple[Store, str]:
    link = links[0]
    store, path = connect(links[1:], options)
    if link.protocol in CACHES:
        from potato_core.storage.mirror import Mirror

        # Blocks are kept anyway, and a disk needs no copy.
        if link.protocol in ("blockcache", "cached") or store.is_local:
            return store, path
        folder = nested_for(link.protocol, options).get("cache_storage")
        return Mirror(link.protocol, store, None if folder in (None, "TMP") else os.fspath(folder)), path
    if link.protocol == "zip":
        from potato_core.storage.archive import Zip

        return Zip(store, path), posixpath.normpath("/" + link.path.strip("/"))
    from potato_core.storage.generic import Generic

    end = links[-1]
    if end.protocol == "file":
        # A worker may have another working directory.
        absolute = _local_path(end)
        links = [*links[:-1], Link("file", absolute, absolute)]
    # fsspec gives flat options to the outermost link only, and knows each link by the scheme as it was written.
    nested: dict[str, Options] = {one.protocol: nested_for(one.protocol, options) for one in links[:-1]}
    if end.protocol != "file":
        nested[end.text.partition("://")[0]] = _as_fsspec_takes(end, options_for(end, options))
    other = Generic(links, nested, (store, path))
    return other, other.path


def _as_fsspec_takes(link: Link, options: Options) -> Options:
    """`anon` is Potato's word for every store, and fsspec's for a few."""
    if "anon" not in options or link.protocol in ("s3", "az", "abfs", "abfss"):
        return options
    tokens: dict[str, Options] = {"gs": {"token": "anon"}, "hf": {"token": False}} if options["anon"] else {}
    return {**{name: value for name, value in options.items() if name != "anon"}, **tokens.get(link.protocol, {})}


def _local_path(link: Link) -> str:
    path = link.path
    if link.text != path:
        path = "/" + path.removeprefix("localhost/") if path.startswith("localhost/") else path
        # fsspec takes the name as it stands, and `Path.as_uri` escapes it.
        if "%" in path and not os.path.lexists(path) and _is_likelier(unquote(path), path):
            path = unquote(path)
    return os.path.abspath(os.path.expanduser(path))


def _is_likelier(one: str, other: str) -> bool:
    """Whether more of the path `one` exists than of `other`."""
    while not os.path.lexists(one) and not os.path.lexists(other) and os.path.dirname(one) != one:
        one, other = os.path.dirname(one), os.path.dirname(other)
    return not os.path.lexists(other)
