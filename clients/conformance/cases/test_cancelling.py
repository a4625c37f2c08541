import pytest

from harness.process import address_of
from harness.waiting import LONG_MS, PROMPT, eventually, outlast


def cancel(client, call):
    client.cancel(call)
    call.fails("cancelled", within=PROMPT)


def test_while_connecting(connect, site, server, name):
    address = address_of(site.port())
    client = connect(address)
    call = client.acquire(name, cancellable=True)
    outlast(300)
    cancel(client, call)
    site.server(server.redis, address=address)
    client.take(name).release().succeeds()
    server.await_free(name)


def test_during_a_pause(connect, site, paused, name):
    relay = site.relay(paused)
    client = connect(relay.address)
    call = client.acquire(name, cancellable=True)
    eventually(lambda: relay.sent.acquires(name), "the request")
    cancel(client, call)


@pytest.mark.parametrize("op", ["acquire", "campaign"])
def test_in_the_queue(client, server, name, op):
    earlier = server.take(name)
    value = "a" if op == "campaign" else None
    call = client.send(op, name=name, value=value, ttl_ms=LONG_MS, cancellable=True)
    server.await_waiters(name, 1)
    behind = client.acquire(name)
    server.await_waiters(name, 2)
    cancel(client, call)
    server.await_waiters(name, 1)
    server.release(earlier)
    client.lease(behind).release().succeeds()
    server.await_free(name)


def test_with_some_of_several_locks_taken(client, server, name):
    first, second = f"{name}/a", f"{name}/b"
    server.take(second)
    call = client.send("acquire_all", names=[first, second], ttl_ms=LONG_MS, cancellable=True)
    server.await_waiters(second, 1)
    cancel(client, call)
    server.await_free(first)
    server.await_waiters(second, 0)


@pytest.mark.parametrize("fate", ["deliver", "cut"])
@pytest.mark.parametrize("op", ["acquire", "acquire_all"])
def test_with_the_grant_on_its_way(relayed, relay, server, name, op, fate):
    relay.delay("Pipeline", "AcquireAll")
    names = {"name": name} if op == "acquire" else {"names": [name, f"{name}/b"]}
    call = relayed.send(op, **names, ttl_ms=LONG_MS, cancellable=True)
    server.await_holder(name)
    eventually(lambda: relay.delayed, "the grant")
    cancel(relayed, call)
    getattr(relay, fate)()
    server.await_free(name)
    server.await_free(f"{name}/b")


@pytest.mark.parametrize("fate", ["deliver", "cut"])
def test_an_unused_grant_keeps_no_min_hold(relayed, relay, server, name, fate):
    relay.delay("Pipeline")
    call = relayed.acquire(name, min_hold_ms=LONG_MS, cancellable=True)
    eventually(lambda: relay.delayed, "the grant")
    cancel(relayed, call)
    getattr(relay, fate)()
    server.await_free(name)


def test_a_grant_that_misses_the_wait_is_released(relayed, relay, server, name):
    relay.delay("Pipeline")
    call = relayed.acquire(name, wait=1000)
    server.await_holder(name)
    call.fails("unavailable", within=PROMPT)
    relay.deliver()
    server.await_free(name)


def test_racing_the_grant(relayed, server, name):
    client = relayed  # Only through the relay does a grant that is left behind outlast the case.
    for turn in range(60):
        earlier = server.take(name) if turn % 2 else None
        call = client.acquire(name, cancellable=True)
        if earlier:
            server.release(earlier)
        client.cancel(call)
        if (reply := call.reply()).get("error") != "cancelled":
            assert [reply.get("token")] == server.tokens(name)
            client.send("release", lease=call.id).succeeds()
        # The request may still be on its way, so a lock that is free now proves nothing.
        client.take(name).release().succeeds()
        server.await_free(name)
        name += "+"


def test_after_the_grant(client, server, name):
    call = client.acquire(name, cancellable=True)
    lease = client.lease(call)
    client.cancel(call)
    assert lease.held()
    lease.release().succeeds()
