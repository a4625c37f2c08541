"""What becomes of a lease that is lost: the log, stopping, and max_hold."""

import contextlib
import gc
import threading
from datetime import timedelta

import pytest
from support import PATIENCE, holders, until

import lockside


def losses(caplog):
    return [record.getMessage() for record in caplog.records if "lost the lock" in record.msg]


def state(client, name):
    return [holder.state for holder in holders(client, name)]


def test_a_loss_is_logged_once_when_it_happens(client, caplog):
    name = "a\N{RIGHT-TO-LEFT OVERRIDE}%s"
    with client.lock("kept"):
        lease = client.acquire(name)
    client.revoke(name, lease.token)
    until(lambda: losses(caplog))
    with pytest.raises(lockside.LeaseLost):
        lease.release()
    until(lambda: not holders(client, name))
    (line,) = losses(caplog)
    assert f"'a\\u202e%s' (token {lease.token}): it was revoked" in line
    assert lease._hold.id not in caplog.text


def test_a_log_handler_that_blocks_holds_up_no_call(client, caplog, monkeypatch):
    blocked, go_on = threading.Event(), threading.Event()
    monkeypatch.setattr(caplog.handler, "emit", lambda _: (blocked.set(), go_on.wait(PATIENCE)))
    try:
        client.revoke("a", client.acquire("a").token)
        assert blocked.wait(PATIENCE)
        assert state(client, "a") == ["revoked"]
    finally:
        go_on.set()


@pytest.fixture
def stopping(relay, client):
    """A lease that is lost as no reply reaches its holder, in a list so that it can be dropped."""
    with lockside.Client(relay.address) as holder:
        leases = [holder.acquire("a", ttl=4)]
        # The server's deadline is kept ahead, so that a slow report of stopping is still in time.
        twin = client.adopt(leases[0]._hold.id)
        relay.drops_replies = True
        assert leases[0].wait_lost(PATIENCE)
        with contextlib.suppress(lockside.LeaseLost):  # The report may have come first.
            twin.detach()
        del twin
        relay.drops_replies = False
        relay.cut_connections()
        until(lambda: state(client, "a") == ["stopping"])
        yield leases


def test_a_lost_lease_keeps_others_out_until_it_is_released(stopping, client):
    (first,) = holders(client, "a")
    until(lambda: holders(client, "a")[0].expires_at > first.expires_at + timedelta(seconds=4))
    assert next(filter(lambda leader: leader.known, client.observe("a"))).token is None
    with pytest.raises(lockside.LeaseLost, match="renewed in time"):
        stopping[0].release()
    until(lambda: not holders(client, "a"))


def test_a_lost_lease_that_is_dropped_runs_out(stopping, client):
    stopping.clear()
    gc.collect()
    until(lambda: not holders(client, "a"))


def test_max_hold_ends_the_lease_without_a_storm_of_renewals(client, caplog):
    lease = client.acquire("a", ttl=3, max_hold=5)
    assert lease.wait_lost(PATIENCE)
    until(lambda: not holders(client, "a"))  # Although it has not been released.
    with pytest.raises(lockside.LeaseLost, match="max_hold"):
        lease.release()
    assert "max_hold" in losses(caplog)[0]
    assert lease._engine.renewer._sequence < 30


def test_a_holder_shows_its_server_and_its_last_renewal(client):
    with client.lock("a", ttl=3):
        (first,) = holders(client, "a")
        assert first.server_id
        until(lambda: holders(client, "a")[0].renewed_at > first.renewed_at)


@pytest.mark.parametrize("several", [False, True])
def test_a_grant_whose_answer_is_lost_is_withdrawn(relay, client, several):
    terms, stop = {"ttl": 600, "min_hold": 600}, threading.Event()
    with lockside.Client(relay.address) as caller:
        caller.list()
        relay.drops_replies = True
        watcher = threading.Thread(target=lambda: (until(lambda: holders(client, "a")), stop.set()))
        watcher.start()
        block = caller.lock("a", cancel=stop, **terms)
        if several:
            block = caller.lock_all(["a", "b"], cancel=stop, **terms)
        with pytest.raises(lockside.Cancelled), block:
            pass
        watcher.join()
        until(lambda: client.list() == [])
