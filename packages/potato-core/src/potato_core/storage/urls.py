"""Parsing and redacting URLs and fsspec chains. Names are never treated as patterns."""

import re
from typing import NamedTuple

CACHES = frozenset({"simplecache", "filecache", "blockcache", "cached"})
_ALIASES = {"s3a": "s3", "gcs": "gs", "https": "http", "local": "file"}
# Nothing is chained behind these, so a "::" after them is part of a name or of an IPv6 address.
_FINAL = frozenset({"file", "memory", "s3", "gs", "http", "hf"})
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+._-]+)://")
_CREDENTIAL = re.compile(
    r"://[^/?]*:[^/?]*@|[?&][\w-]*(sig|signature|token|key|secret|password|credential|auth)=", re.I
)
_UNUSABLE_LOGINS = {
    # These have no place for one.
    **dict.fromkeys(("s3", "gs", "hf"), re.compile(r"(?!arn:)[^/:]*:.*@", re.S)),
    # In these, a "/" or a "?" in the password is taken for the end of the host.
    **dict.fromkeys(("http", "ftp", "sftp", "ssh", "smb"), re.compile(r"[^/?:\[]*:(?!\d*[/?])[^/?@]*[/?].*@", re.S)),
}


class Link(NamedTuple):
    """One part of a chain such as `zip://inner::s3://lab/a.zip`."""

    protocol: str
    path: str
    text: str


def canonical(protocol: str) -> str:
    return _ALIASES.get(protocol.lower(), protocol.lower())


def is_url(text: str) -> bool:
    return _SCHEME.match(text) is not None or ("::" in text and "://" in text and _is_bare(text.partition("::")[0]))


def split_chain(url: str) -> list[Link]:
    """The links of a URL, the outermost first. A plain path is one link, of the protocol `file`."""
    links = []
    while True:
        first, chained, rest = url.partition("::")
        scheme = _SCHEME.match(url)
        if chained and not scheme and (first in CACHES or (_is_bare(first) and "://" in rest)):
            links.append(Link(first, "", first))
        elif not scheme:
            return [*links, Link("file", url, url)]
        elif (protocol := canonical(scheme[1])) in _FINAL or not chained:
            return [*links, Link(protocol, url[scheme.end() :], url)]
        else:
            links.append(Link(protocol, first[scheme.end() :], first))
        url = rest


def origin(link: Link) -> str:
    """The scheme, host and port, without a login."""
    host = re.split(r"[/?]", link.path, maxsplit=1)[0].rpartition("@")[2]
    return f"{link.text.partition('://')[0]}://{host}".lower()


def redact(url: str) -> str:
    """`url` without its logins and query strings."""
    return "::".join(map(_redacted, split_chain(url)))


def without_credentials(text: str) -> str:
    """Any text as it is, but for a URL with a password or a signature, which is redacted."""
    if "://" not in text or not is_url(text):
        return text
    return redact(text) if _CREDENTIAL.search(text) or any(map(unusable_login, split_chain(text))) else text


def unusable_login(link: Link) -> str:
    """The `user:password@` in front of a link's host, if it cannot be used as it is written."""
    match = _UNUSABLE_LOGINS[link.protocol].match(link.path) if link.protocol in _UNUSABLE_LOGINS else None
    return match[0] if match else ""


def _redacted(link: Link) -> str:
    if login := unusable_login(link):
        link = Link(link.protocol, link.path.removeprefix(login), link.text.replace(login, "", 1))
    if link.protocol in _FINAL - {"http"} or "://" not in link.text:
        return link.text
    host, slash, path = link.path.partition("?")[0].partition("/")
    # In Azure's URLs, what stands before the "@" is a container.
    if link.protocol == "http" or ":" in host.rpartition("@")[0]:
        host = host.rpartition("@")[2]
    return f"{link.text.partition('://')[0]}://{host}{slash}{path}"


def _is_bare(text: str) -> bool:
    return text.isascii() and text.isalpha()
