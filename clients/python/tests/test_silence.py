"""A connection or an address that is silent, as when a firewall forgets it."""

import contextlib
import socket

import pytest
from relay import Relay
from support import PATIENCE, holders, until

import lockside.testing


# Over TLS, where a polite close waits 30 s for the peer.
def test_a_lease_outlives_a_silent_connection(certificate):
    cert, key = certificate
    with (
        lockside.testing.server("--tls-cert", cert, "--tls-key", key) as address,
        Relay(address) as proxy,
        lockside.Client(proxy.address, server_ca=cert) as client,
        client.lock("a", ttl=20) as lease,
    ):
        proxy.forget_connections()
        assert client.inspect("a", wait=60).holders[0].token == lease.token
        until(lambda: lease.remaining > 18)
        assert holders(client, "a")[0].token == lease.token


@contextlib.contextmanager
def silent_address(completes_handshake):
    """Nobody accepts here. Once the backlog is full, Linux does not even answer the SYN."""
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))
        if completes_handshake:
            listener.listen(100)
        else:
            stack.enter_context(socket.create_connection(listener.getsockname()))
        yield listener.getsockname()


@pytest.mark.parametrize("completes_handshake", [False, True])
def test_a_names_second_address_is_tried(lockside_server, monkeypatch, completes_handshake):
    live = ("127.0.0.1", int(lockside_server.rpartition(":")[2]))
    with silent_address(completes_handshake) as silent:
        found = [(socket.AF_INET, socket.SOCK_STREAM, 0, "", each) for each in (silent, live)]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_: found)
        with (
            lockside.Client("localhost:7470") as client,
            client.lock("a", wait=PATIENCE) as lease,
        ):
            assert holders(client, "a")[0].token == lease.token
