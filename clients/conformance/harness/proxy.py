"""A proxy from one Unix socket to another, as nginx or socat would be."""

import contextlib
import socket
import socketserver
import threading
from collections.abc import Callable
from pathlib import Path


class Proxy(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, folder: Path, target: str) -> None:
        path = str(folder / "proxy.sock")
        super().__init__(path, socketserver.BaseRequestHandler)
        self.address = f"unix:{path}"
        self.on_connect: Callable[[], None] = lambda: None
        self._target = target.removeprefix("unix:")
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def finish_request(self, request: object, client_address: object) -> None:
        assert isinstance(request, socket.socket)
        self.on_connect()
        with socket.socket(socket.AF_UNIX) as upstream:
            upstream.connect(self._target)
            threading.Thread(target=copy, args=(upstream, request), daemon=True).start()
            copy(request, upstream)


def copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_RDWR)
