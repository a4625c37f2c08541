from harness.waiting import SHORT_MS, outlast


def test_a_lease_moves_to_another_process(relayed, relay, client, server, name):
    lease = relayed.take(name, ttl_ms=SHORT_MS)
    handle = lease.detach().succeeds()["handle"]
    lease.release().succeeds()  # The block ends, and does nothing.
    adopted = client.adopt(handle)
    assert adopted.token == lease.token

    outlast(500)  # Requests that were on their way have arrived.
    beats = len(relay.sent.heartbeats())
    server.await_renewals(name, SHORT_MS)
    assert len(relay.sent.heartbeats()) == beats
    assert relay.lease_ids[name] not in relay.sent.releases()
    assert relayed.end_input() == 0
    assert not relayed.logged(name), "handing over is no loss"

    assert adopted.held()
    adopted.release().succeeds()
    assert not server.tokens(name)


def test_an_adopted_lease_hears_of_its_loss(client, server, name):
    lease = client.adopt(server.take(name).id)
    server.revoke(name, lease.token)
    lease.loss().succeeds()
    lease.release().fails("lost")
    server.await_free(name)


def test_an_ended_lease_cannot_be_adopted(client, server, name):
    lease = server.take(name)
    server.release(lease)
    assert lease.id not in client.send("adopt", handle=lease.id).fails("lost")["message"]


def test_other_text_cannot_be_adopted(client):
    for handle in "", "not a lease":
        client.send("adopt", handle=handle).fails("invalid")


def test_detaching_asks_the_server_first(relayed, relay, server, name):
    relay.delay("Heartbeat")
    lease = relayed.take(name)
    server.revoke(name, lease.token, force=True)
    lease.detach().fails("lost")


def test_a_lease_that_ends_with_its_process_cannot_be_detached(connect, server, name):
    lease = connect(server.unix).take(name, release_on_exit=True)
    lease.detach().fails("invalid")
    assert lease.held()
    lease.release().succeeds()
    assert not server.tokens(name)
