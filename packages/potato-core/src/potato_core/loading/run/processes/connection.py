"""Messages between a loader and one of its processes."""

import array
import pickle
import socket
from collections.abc import Sequence
from typing import Any

_HEADER_BYTES = 8


class Connection:
    """A Unix socket that carries pickles, and open files with them. It raises `OSError` once the other end is gone."""

    def __init__(self, end: socket.socket) -> None:
        # The program may have set a default timeout.
        end.settimeout(None)
        self.socket = end

    def send(self, pickled: bytes, descriptors: Sequence[int] = ()) -> None:
        files = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))] if descriptors else []
        self.socket.sendmsg([len(pickled).to_bytes(_HEADER_BYTES, "little")], files, socket.MSG_NOSIGNAL)
        self.socket.sendall(pickled, socket.MSG_NOSIGNAL)

    def receive(self) -> tuple[Any, list[int]]:
        header, descriptors, _, _ = socket.recv_fds(self.socket, _HEADER_BYTES, 1)
        size = int.from_bytes(header + self._exactly(_HEADER_BYTES - len(header)), "little")
        return pickle.loads(self._exactly(size)), descriptors

    def _exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self.socket.recv(size - len(data), socket.MSG_WAITALL)):
                raise ConnectionResetError
            data += more
        return data
