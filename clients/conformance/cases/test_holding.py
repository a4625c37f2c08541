import re
import socket

import pytest

from harness.waiting import LONG_MS, SHORT_MS, eventually, outlast


def test_renews_by_itself_and_releases(client, server, name):
    lease = client.take(name, ttl_ms=None)
    loss = lease.loss()
    server.await_renewals(name, SHORT_MS)
    assert lease.held()
    assert not loss.answered
    assert server.tokens(name) == [lease.token]
    lease.release().succeeds()
    assert not server.tokens(name)


def test_a_long_ttl_is_confirmed_by_renewing(relayed, relay, server, name):
    relay.passes_renews = True
    lease = relayed.take(name)
    names = [f"{name}/a", f"{name}/b"]
    several = relayed.send("acquire_all", names=names, ttl_ms=LONG_MS)
    several.succeeds()
    for one in name, *names:
        assert all(request.renews for request in relay.sent.acquires(one))
        server.await_confirmed(one)
    outlast(SHORT_MS)  # The first deadline, which was the grace, has passed.
    assert lease.held()
    lease.release().succeeds()
    relayed.send("release", lease=several.id).succeeds()


@pytest.mark.parametrize("force", [False, True], ids=["gentle", "forced"])
def test_hears_of_a_revocation(client, server, victim, name, force):
    lease, bystander = client.take(name), client.take(f"{name}/bystander")
    victim.revoke(name, lease.token, force=force)
    lease.loss().succeeds()
    assert not lease.held()
    assert bystander.held()
    # The work has not ended, so the library must not have let the next holder in.
    assert server.tokens(name) == ([] if force else [lease.token])
    lease.release().fails("lost")
    server.await_free(name)


def test_release_reports_a_loss_that_was_not_yet_signalled(relayed, relay, server, name):
    relay.delay("Heartbeat")
    lease = relayed.take(name)
    server.revoke(name, lease.token, force=True)
    lease.release().fails("lost")


def test_a_frozen_holder_knows_at_once_that_it_has_lost(connect, server, name):
    client = connect(server.address)
    client.warm_up(name)
    lease = client.take(name, ttl_ms=SHORT_MS)
    client.freeze()
    successor = server.take(name, wait={"seconds": 20})
    check = client.send("check", lease=lease.id)  # It races the library's timer.
    client.thaw()
    assert check.succeeds()["held"] is False
    lease.loss().succeeds()
    lease.release().fails("lost")
    assert server.tokens(name) == [successor.fencing_token]


def confirm_for(milliseconds, only):
    def rewrite(method, lease):
        if method == only:
            lease.expires_in.FromMilliseconds(milliseconds)

    return rewrite


def test_the_deadline_is_what_was_confirmed_and_not_the_ttl(relayed, relay, name):
    relay.rewrite = confirm_for(SHORT_MS, only="Pipeline")
    relay.delay("Heartbeat")
    lease = relayed.take(name)
    lease.loss().succeeds()
    assert not lease.held()


def test_a_short_renewal_does_not_shorten_the_deadline(relayed, relay, name):
    relay.rewrite = confirm_for(200, only="Heartbeat")
    relay.delay("Heartbeat")
    lease = relayed.take(name)
    eventually(lambda: relay.delayed, "a renewal")
    relay.deliver()
    relay.delay("Heartbeat")
    outlast(1000)
    assert lease.held()


def test_a_late_renewal_revives_nothing(relayed, relay, name):
    relay.rewrite = confirm_for(LONG_MS, only="Heartbeat")
    relay.delay("Heartbeat")
    lease = relayed.take(name, ttl_ms=SHORT_MS)
    eventually(lambda: relay.delayed, "a renewal")
    relayed.freeze()
    relay.deliver()  # It lies ready in the socket when the holder wakes, and races its timer.
    outlast(SHORT_MS)
    relayed.thaw()
    lease.loss().succeeds()
    assert not lease.held()


def test_a_late_grant_is_not_believed(relayed, relay, server, name):
    relay.delay("Pipeline")
    call = relayed.acquire(name, ttl_ms=1000)
    eventually(lambda: relay.delayed, "the grant")
    server.take(name, wait={"seconds": 20})
    relay.deliver()
    # The library may report the loss, return a lease that is not held, or queue again.
    eventually(lambda: call.answered or server.inspect(name).waiter_count, "an outcome")
    if call.answered and (reply := call.reply()).get("error") not in ("lost", "unavailable"):
        assert "token" in reply
        assert relayed.send("check", lease=call.id).succeeds()["held"] is False


def test_a_lost_grant_is_fetched_with_the_same_secret(relayed, relay, server, name):
    relay.delay("Pipeline")
    call = relayed.acquire(name, wait=LONG_MS)
    eventually(lambda: relay.delayed, "the grant")  # The server gives back one that it never sent.
    token = server.await_holder(name)
    relay.cut()
    lease = relayed.lease(call)
    assert lease.token == token
    first, *repeats = relay.sent.acquires(name)
    assert {repeat.retry_secret for repeat in repeats} == {first.retry_secret}
    assert repeats[-1].wait.ToNanoseconds() <= first.wait.ToNanoseconds()
    lease.release().succeeds()
    relayed.take(name)
    assert relay.sent.acquires(name)[-1].retry_secret != first.retry_secret


def test_a_release_whose_reply_is_lost_is_no_loss(relayed, relay, server, name):
    lease = relayed.take(name)
    relay.delay("Pipeline")
    release = lease.release()
    server.await_free(name)
    relay.cut()
    release.succeeds()  # Although the repeat is told that the lease had already ended.


def test_a_revocation_is_heard_on_a_new_stream(relayed, relay, server, name):
    lease = relayed.take(name)
    eventually(relay.sent.renewals, "a renewal")
    relay.cut()
    server.revoke(name, lease.token)
    lease.loss().succeeds()


def test_the_default_owner(client, server, name):
    client.take(name)
    [holder] = server.inspect(name).holders
    host = re.escape(socket.gethostname())
    assert re.fullmatch(rf".+ on {host} \(pid {client.child.pid}(, thread .+)?\)", holder.owner)


def test_text_stays_text(client, server, name):
    name += "/Größe {鍵} 🔒 %s\\*"
    labels = {"clé": 'a "b"\tc', "__proto__": "x", "empty": ""}
    lease = client.take(name, owner="Zoë 🔑", labels=labels)
    [holder] = server.inspect(name).holders
    assert (holder.owner, dict(holder.labels)) == ("Zoë 🔑", labels)
    seen = {"owner": "Zoë 🔑", "token": lease.token, "labels": labels}
    assert client.acquire(name, wait=0).fails("held")["holder"] == seen
