"""A static web server, and a stand-in for the Hugging Face Hub. Each serves a folder."""

import hashlib
import html
import json
import shutil
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote

from tests.support.loopback import LoopbackServer


class WebServer(LoopbackServer):
    """With `signature`, it refuses every request whose query string is not that."""

    def __init__(self, root, listings=True, ranges=True, validators=True, signature=None):
        super().__init__()
        self.root = Path(root)
        self.listings = listings
        self.ranges = ranges
        self.validators = validators
        self.signature = signature

    def answer(self, request):
        address, mark, query = request.path.partition("?")
        path = self.root / unquote(address).lstrip("/")
        if self.signature not in (None, query):
            return request.reply(403)
        if path.is_file():
            stat = path.stat()
            tag = {"ETag": f'"{stat.st_mtime_ns:x}-{stat.st_size:x}"'} if self.validators else {}
            return request.reply_with_file(path, tag, self.ranges)
        if not (path.is_dir() and self.listings):
            return request.reply(404)
        if not address.endswith("/"):
            return request.reply(301, headers={"Location": f"{address}/{mark}{query}"})
        names = ["../", *(entry.name + "/" * entry.is_dir() for entry in sorted(path.iterdir()))]
        page = "".join(f'<a href="{quote(name)}">{html.escape(name)}</a>\n' for name in names)
        return request.reply(200, f"<html>{page}</html>".encode(), {"Content-Type": "text/html"})


class HubServer(LoopbackServer):
    """`root/OWNER/NAME` is a dataset's branch `main`. An owner named `private` needs `TOKEN`.

    Like the Hub, it keeps every commit that it has shown, lists in pages, and sends content from another host.
    """

    TOKEN = "hf_standin"
    PAGE = 50

    def __init__(self, root):
        super().__init__()
        self.root = Path(root)
        self.content = WebServer(self.root / ".commits", listings=False)

    def __enter__(self):
        self.content.__enter__()
        return super().__enter__()

    def __exit__(self, *error):
        self.content.__exit__(*error)
        super().__exit__(*error)

    def answer(self, request):
        address, _, query = request.path.partition("?")
        _, owner, name, *rest = address.removeprefix("/api").lstrip("/").split("/")
        route, revision, *inside = map(unquote, rest or ["revision", "main"])
        is_allowed = request.headers.get("Authorization") == f"Bearer {self.TOKEN}"
        if not (self.root / owner / name).is_dir() or (owner == "private" and not is_allowed):
            return request.reply(404 if is_allowed else 401, b"{}", {"X-Error-Code": "RepoNotFound"})
        commit = self._commit(self.root / owner / name) if revision == "main" else revision
        top = self.content.root / commit
        path = top.joinpath(*inside)
        if not top.is_dir():
            return request.reply(404, b"{}", {"X-Error-Code": "RevisionNotFound"})
        if route == "revision":
            return _reply_json(request, {"id": f"{owner}/{name}", "sha": commit})
        if route == "paths-info":
            paths = [top / one for one in parse_qs(request.body.decode())["paths"]]
            return _reply_json(request, [_entry(one, top) for one in paths if one.exists()])
        if route == "resolve" and path.is_file():
            location = f"{self.content.endpoint}/{quote(str(path.relative_to(self.content.root)))}"
            return request.reply(302, headers={"Location": location})
        if route != "tree" or not path.is_dir():
            return request.reply(404, b"{}", {"X-Error-Code": "EntryNotFound"})
        asked = {name: values[0].lower() for name, values in parse_qs(query).items()}
        found = sorted(path.rglob("*") if asked.get("recursive") == "true" else path.iterdir())
        start = int(asked.get("cursor", 0))
        following = f"http://{request.headers['Host']}{address}?recursive={asked.get('recursive')}"
        link = {"Link": f'<{following}&cursor={start + self.PAGE}>; rel="next"'} if found[start + self.PAGE :] else {}
        return _reply_json(request, [_entry(one, top) for one in found[start : start + self.PAGE]], link)

    def _commit(self, repository):
        state = [(str(path), path.stat().st_mtime_ns, path.stat().st_size) for path in sorted(repository.rglob("*"))]
        commit = hashlib.sha1(repr((repository, state)).encode()).hexdigest()
        if not (self.content.root / commit).exists():
            shutil.copytree(repository, self.content.root / commit, dirs_exist_ok=True)
        return commit


def _entry(path, top):
    content = path.read_bytes() if path.is_file() else b""
    kind = "file" if path.is_file() else "directory"
    return {
        "type": kind,
        "path": str(path.relative_to(top)),
        "size": len(content),
        "oid": hashlib.sha1(content).hexdigest(),
    }


def _reply_json(request, value, headers=()):
    return request.reply(200, json.dumps(value).encode(), {"Content-Type": "application/json", **dict(headers)})
