"""A connection that goes silent without closing, as when a firewall forgets it."""

import contextlib
import select
import socket
import subprocess
import threading

import pytest
from support import holders, until

import lockside.testing


class Proxy:
    def __init__(self, address):
        self.target = ("127.0.0.1", int(address.rpartition(":")[2]))
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.sockets, self.peers = [self.listener], {}
        self.is_open = True
        self.thread = threading.Thread(target=self.run)
        self.thread.start()

    def run(self):
        while self.is_open:
            peers = self.peers
            for ready in select.select([self.listener, *peers], [], [], 0.05)[0]:
                with contextlib.suppress(OSError):
                    if ready is self.listener:
                        near, far = ready.accept()[0], socket.create_connection(self.target)
                        self.sockets += [near, far]
                        self.peers.update({near: far, far: near})
                    else:
                        peers[ready].sendall(ready.recv(65_536))

    def forget_connections(self):
        self.peers = {}

    def close(self):
        self.is_open = False
        self.thread.join()
        for each in self.sockets:
            each.close()


@pytest.fixture
def certificate(tmp_path):
    cert, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


# Over TLS, where a polite close waits 30 s for the peer.
def test_a_lease_outlives_a_silent_connection(certificate):
    cert, key = certificate
    with (
        lockside.testing.server("--tls-cert", cert, "--tls-key", key) as address,
        contextlib.closing(Proxy(address)) as proxy,
        lockside.Client(proxy.address, server_ca=cert) as client,
        client.lock("a", ttl=20) as lease,
    ):
        proxy.forget_connections()
        assert client.inspect("a", wait=60).holders[0].token == lease.token
        until(lambda: lease.remaining > 18)
        assert holders(client, "a")[0].token == lease.token
