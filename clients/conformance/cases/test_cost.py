from harness.waiting import SHORT_MS, eventually

LEASES = 1100  # More than one Heartbeat request may carry.


def test_many_leases_share_two_streams_and_take_no_threads(relayed, relay, name):
    before = relayed.threads()
    leases = []
    for first in range(0, LEASES, 10):
        calls = [relayed.acquire(f"{name}/{i}") for i in range(first, first + 10)]
        leases += map(relayed.lease, calls)
    eventually(lambda: len(set(relay.sent.renewals())) >= LEASES, "every lease to be renewed")
    assert relayed.threads() < before + 100
    assert sorted(call for call in relay.calls if call != "GetInfo") == ["Heartbeat", "Pipeline"]

    # On a new stream, all of them are due at once.
    sent = len(relay.sent.renewals())
    relay.cut()
    eventually(lambda: len(set(relay.sent.renewals()[sent:])) >= LEASES, "renewals on a new stream")
    assert relay.calls.count("Heartbeat") == 2
    assert all(lease.held() for lease in leases[::50])

    # Stopping leases count towards the same limit.
    lost = [relay.lease_ids[f"{name}/{i}"] for i in range(50, LEASES)]
    relay.announce_loss(lost)
    eventually(lambda: set(relay.sent.stopping()) == set(lost), "every lost lease to be stopping")
    sent = len(relay.sent.stopping())
    relay.cut()
    eventually(lambda: set(relay.sent.stopping()[sent:]) == set(lost), "the same on a new stream")
    for beat in relay.sent.heartbeats():
        assert len(beat.lease_ids) + len(beat.stopping_lease_ids) <= 1000


def test_an_ended_lease_is_renewed_no_more(relayed, relay, server, name):
    released, revoked, _ = (
        relayed.take(name + suffix, ttl_ms=SHORT_MS) for suffix in ["/released", "/revoked", ""]
    )
    released.release().succeeds()
    server.revoke(f"{name}/revoked", revoked.token)
    revoked.loss().succeeds()
    server.await_renewals(name, SHORT_MS // 4)  # Requests that were on their way have arrived.
    sent = len(relay.sent.renewals())
    server.await_renewals(name, SHORT_MS // 2)
    assert set(relay.sent.renewals()[sent:]) == {relay.lease_ids[name]}
