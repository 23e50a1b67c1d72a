"""Running the viewer's web server."""

import errno
import ipaddress
import os
import secrets
import socket
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import uvicorn

from potato_core import Dataset, OptionError, PotatoError
from potato_viewer.app import make_app
from potato_viewer.catalogue import Catalogue
from potato_viewer.labelling import Labelling

if TYPE_CHECKING:
    from typing_extensions import Self

# Tried first, so that a link still works after a restart.
_DEFAULT_PORTS = range(8765, 8785)


class Viewer:
    """Serves a dataset at `url` from a thread of its own, until `close` or the end of a `with` block.

    Args:
        host: The address to listen on. Off loopback, `url` holds a token: `POTATO_VIEW_TOKEN`, or a random one.
        port: By default the first free one from 8765. 0 takes any.
        labels: Where to save labels. By default `potato-labels.jsonl` in the working directory.
        storage_options: For `labels`.
        source_arguments: The command-line arguments that open the dataset. Without them, the page shows its export
            command as Python.
    """

    def __init__(
        self,
        dataset: Dataset,
        *,
        host: str = "127.0.0.1",
        port: int | None = None,
        labels: str | os.PathLike[str] | None = None,
        storage_options: Mapping[str, Any] | None = None,
        source_arguments: Sequence[str] | None = None,
    ) -> None:
        labelling = Labelling(dataset, labels, storage_options)
        self._catalogue = Catalogue(dataset)
        listener = _listen(host, port)
        address, port = listener.getsockname()[:2]
        bound = ipaddress.ip_address(address)
        token = None if bound.is_loopback else os.environ.get("POTATO_VIEW_TOKEN") or secrets.token_urlsafe(24)
        shown = socket.gethostname() if bound.is_unspecified else f"[{address}]" if bound.version == 6 else address
        self.url = f"http://{shown}:{port}/" + (f"?token={quote(token)}" if token else "")
        self.labels_url = labelling.url
        #: A message for the user if the labels file does not exist yet.
        self.labels_notice = labelling.notice()

        app = make_app(dataset, self._catalogue, labelling, token, source_arguments)
        # There is no access log, since a request's URL may hold the token.
        config = uvicorn.Config(
            app, log_config=None, access_log=False, lifespan="off", ws="none", timeout_graceful_shutdown=2
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="viewer", daemon=True)
        self._thread.start()
        self._catalogue.start()

    def wait(self) -> None:
        """Block until the viewer is closed, or Ctrl-C."""
        while self._thread.is_alive():
            self._thread.join(1)

    def close(self) -> None:
        self._server.should_exit = True
        self._catalogue.close()
        self._thread.join()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _listen(host: str, port: int | None) -> socket.socket:
    if port is not None and not 0 <= port < 65536:
        raise OptionError(f"a port is a number from 0 to 65535, and {port} was given.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    candidates = [*_DEFAULT_PORTS, 0] if port is None else [port]
    while True:
        candidate = candidates.pop(0)
        try:
            listener = socket.create_server((host.strip("[]"), candidate), family=family)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or not candidates:
                raise _cannot_listen(host, candidate, error) from error
        else:
            # Connections inherit this. Without it, each small response waits 40 ms for a delayed ACK.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener


def _cannot_listen(host: str, port: int, error: OSError) -> PotatoError:
    reason = str(error.strerror).partition(" (")[0].lower()
    return OptionError(f"the viewer cannot listen on {host}, port {port}: {reason}. Choose another --host or --port.")
