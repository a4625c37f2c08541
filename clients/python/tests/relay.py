"""Stands between a client and the real server, and loses what a test tells it to."""

import contextlib
import select
import socket
import threading


class Relay:
    def __init__(self, address):
        self._target = ("127.0.0.1", int(address.rpartition(":")[2]))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.drops_replies = False
        self._sockets, self._peers, self._servers = [], {}, set()
        self._is_open = True
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def _run(self):
        while self._is_open:
            peers = self._peers
            for ready in select.select([self._listener, *peers], [], [], 0.05)[0]:
                if ready is self._listener:
                    self._accept()
                elif ready in peers:
                    self._forward(ready, peers)

    def _accept(self):
        near, far = self._listener.accept()[0], socket.create_connection(self._target)
        self._sockets += [near, far]
        self._servers.add(far)
        self._peers.update({near: far, far: near})

    def _forward(self, source, peers):
        with contextlib.suppress(OSError):
            if data := source.recv(65_536):
                if not (self.drops_replies and source in self._servers):
                    peers[source].sendall(data)
                return
        other = peers.pop(source)
        del peers[other]
        with contextlib.suppress(OSError):
            other.shutdown(socket.SHUT_RDWR)

    def forget_connections(self):
        self._peers = {}

    def cut_connections(self):
        for each in list(self._sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._is_open = False
        self._thread.join()
        for each in [self._listener, *self._sockets]:
            each.close()
