from harness.waiting import SHORT_MS, eventually

LEASES = 1100  # More than one Heartbeat request may carry.


def test_many_leases_share_two_streams_and_take_no_threads(relayed, relay, name):
    before = relayed.threads()
    leases = []
    for first in range(0, LEASES, 10):
        calls = [relayed.acquire(f"{name}/{i}") for i in range(first, first + 10)]
        leases += map(relayed.lease, calls)
    eventually(lambda: len(set(relay.renewals())) >= LEASES, "every lease to be renewed")
    assert relayed.threads() < before + 100
    assert sorted(call for call in relay.calls if call != "GetInfo") == ["Heartbeat", "Pipeline"]

    # On a new stream, all of them are due at once.
    sent = len(relay.renewals())
    relay.cut()
    eventually(lambda: len(set(relay.renewals()[sent:])) >= LEASES, "renewals on a new stream")
    assert relay.calls.count("Heartbeat") == 2
    assert all(lease.held() for lease in leases[::50])


def test_an_ended_lease_is_renewed_no_more(relayed, relay, server, name):
    ids = {}
    relay.rewrite = lambda _, lease: ids.setdefault(lease.name.removeprefix(name), lease.id)
    released, revoked, _ = (
        relayed.take(name + suffix, ttl_ms=SHORT_MS) for suffix in ["/released", "/revoked", ""]
    )
    released.release().succeeds()
    server.revoke(f"{name}/revoked", revoked.token)
    revoked.loss().succeeds()
    server.await_renewals(name, SHORT_MS // 4)  # Requests that were on their way have arrived.
    sent = len(relay.renewals())
    server.await_renewals(name, SHORT_MS // 2)
    assert set(relay.renewals()[sent:]) == {ids[""]}
