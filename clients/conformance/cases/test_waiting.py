import time

import pytest

from harness.process import address_of
from harness.waiting import LONG_MS, PROMPT, SHORT_MS, eventually, outlast

WAIT_MS = 1500


def is_bounded(client, name, *kinds, **fields):
    """Zero answers promptly, and a wait is neither cut short nor overrun. Returns both errors."""
    at_once = client.acquire(name, wait=0, **fields).fails(*kinds, within=PROMPT)
    started = time.monotonic()
    call = client.acquire(name, wait=WAIT_MS, **fields)
    waited = call.fails(*kinds, within=PROMPT + WAIT_MS / 1000)
    assert time.monotonic() - started > 0.8 * WAIT_MS / 1000, "the wait was cut short"
    return at_once, waited


@pytest.mark.parametrize("wait", [None, "max", "infinity"])
def test_an_endless_wait(client, server, name, wait):
    earlier = server.take(name)
    waiter = client.acquire(name, wait=wait)
    server.await_waiters(name, 1)
    outlast(300)  # A timer that has overflowed fires at once.
    server.release(earlier)
    assert client.lease(waiter).token > earlier.fencing_token


def test_zero_takes_a_free_lock_as_the_first_call(connect, server, name):
    assert [connect(server.address).take(name, wait=0).token] == server.tokens(name)


def test_a_held_lock_names_its_holder(client, server, name):
    earlier = server.take(name, owner="another program", labels={"zone": "b"})
    holder = {"owner": "another program", "token": earlier.fencing_token, "labels": {"zone": "b"}}
    for error in is_bounded(client, name, "held"):
        assert error.get("holder") == holder
        assert "another program" in error["message"]
    server.await_waiters(name, 0)


def test_a_wait_bounds_an_absent_server(connect, site, name):
    client = connect(address_of(site.port()))
    for error in is_bounded(client, name, "unavailable"):
        assert error["reason"]


def test_a_wait_bounds_a_frozen_server(connect, server, victim, name):
    client = connect(victim.address)
    client.warm_up(name)
    victim.freeze()
    # With min_hold, a grant that is left behind does not run out during the case.
    is_bounded(client, name, "unavailable", min_hold_ms=LONG_MS)
    client.send("acquire_all", names=[name], wait=0).fails("unavailable", within=PROMPT)
    victim.thaw()
    # The server now reads the requests, and grants to callers who have left.
    client.take(name).release().succeeds()
    server.await_free(name)


def test_a_wait_bounds_a_pause(connect, paused, name):
    client = connect(paused.address)
    client.acquire(name, wait=WAIT_MS).fails("unavailable")  # Connects.
    for error in is_bounded(client, name, "unavailable"):
        assert error["reason"] == "RECOVERING"
        assert error.get("retry_ms", 0) > 0


def test_a_full_redis_is_overloaded(connect, isolated, name):
    client = connect(isolated.address)
    client.warm_up(name)
    isolated.redis.fill()
    error = client.acquire(name, wait=0).fails("unavailable")
    assert error["reason"] == "OVERLOADED"


def test_a_wait_longer_than_the_ttl_gives_a_whole_lease(client, server, name):
    earlier = server.take(name)
    waiter = client.acquire(name, ttl_ms=SHORT_MS)
    server.await_waiters(name, 1)
    outlast(SHORT_MS)
    server.release(earlier)
    lease = client.lease(waiter)
    assert lease.held()
    lease.release().succeeds()


def test_many_waiters_do_not_block_the_holder(client, server, name):
    lease = client.take(name)
    waiters = [client.acquire(name) for _ in range(190)]
    server.await_waiters(name, len(waiters))
    while waiters:
        lease.release().succeeds()
        [granted] = eventually(lambda: [w for w in waiters if w.answered], "the next grant")
        waiters.remove(granted)
        earlier, lease = lease, client.lease(granted)
        assert lease.token > earlier.token
    lease.release().succeeds()


@pytest.mark.parametrize(
    ("fields", "word"),
    [
        ({"name": ""}, "name"),
        ({"name": "line\nbreak"}, "name"),
        ({"ttl_ms": 0}, "ttl"),
        ({"ttl_ms": 10**11}, "ttl"),
        ({"mode": "semaphore", "max_holders": 100_000}, "holders"),
        ({"max_hold_ms": 0}, "hold"),
    ],
    ids=["empty-name", "control", "zero-ttl", "huge-ttl", "huge-limit", "zero-max-hold"],
)
def test_bad_input_is_invalid(client, name, fields, word):
    error = client.acquire(**{"name": name, **fields}).fails("invalid")
    assert word in error["message"].lower()


def test_an_oversized_request_harms_no_other_call(client, server, name):
    earlier = server.take(name)
    waiter = client.acquire(name)
    server.await_waiters(name, 1)
    client.acquire(f"{name}/big", labels={"big": "x" * 5_000_000}).fails("invalid")
    server.release(earlier)
    client.lease(waiter).release().succeeds()
