"""The base of the small HTTP servers that tests run on loopback, in threads."""

import contextlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_used_ports = set()


def fresh_socket():
    """Bound to a port that this process has not used. Clients keep routes and connections by address, across tests."""
    while True:
        bound = socket.socket()
        bound.bind(("127.0.0.1", 0))
        if (port := bound.getsockname()[1]) not in _used_ports:
            _used_ports.add(port)
            return bound
        bound.close()


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(fresh_socket()).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def dead_address():
    """A port that refuses connections, and is held so that no other program can take it."""
    with fresh_socket() as held:
        yield f"127.0.0.1:{held.getsockname()[1]}"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.answer(self)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    def reply(self, status, body=b"", headers=()):
        headers = dict(headers)
        headers.setdefault("Content-Length", len(body))
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def reply_with_file(self, path, headers=(), ranges=True):
        size, asked = path.stat().st_size, self.headers.get("Range")
        if not (asked and ranges):
            return self.reply(200, path.read_bytes(), headers)
        first, last = asked.removeprefix("bytes=").split("-")
        start, stop = int(first), min(int(last or size) + 1, size)
        if start >= size:
            return self.reply(416, headers={"Content-Range": f"bytes */{size}"})
        with path.open("rb") as file:
            file.seek(start)
            body = file.read(stop - start)
        return self.reply(206, body, {**dict(headers), "Content-Range": f"bytes {start}-{stop - 1}/{size}"})

    def log_message(self, *arguments):
        pass


class LoopbackServer(ThreadingHTTPServer):
    """Serves inside a `with` block. A subclass gives `answer(request)`."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.endpoint = f"http://127.0.0.1:{self.server_port}"

    def server_bind(self):
        self.socket.close()
        self.socket = fresh_socket()
        self.server_address = self.socket.getsockname()
        self.server_port = self.server_address[1]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, address):
        # Clients hang up on bodies that they do not want.
        with contextlib.suppress(ConnectionError):
            super().finish_request(request, address)
