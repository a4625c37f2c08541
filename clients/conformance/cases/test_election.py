from harness.waiting import LONG_MS, outlast


def leader(value, token):
    return lambda reply: reply == {"leader": {"value": value, "token": token}}


def nobody(reply):
    return reply == {"leader": None}


def unknown(reply):
    return reply == {"unknown": True}


def test_campaign_resign_and_observe(client, server, name):
    observer = client.send("observe", name=name)
    observer.until(nobody)
    first = client.lease(client.send("campaign", name=name, value="a:80", ttl_ms=LONG_MS))
    assert dict(server.inspect(name).holders[0].labels) == {"value": "a:80"}
    observer.until(leader("a:80", first.token))

    candidate = client.send("campaign", name=name, value="b:80", ttl_ms=LONG_MS)
    server.await_waiters(name, 1)
    first.release().succeeds()
    second = client.lease(candidate)
    observer.until(leader("b:80", second.token))

    server.revoke(name, second.token)
    second.loss().succeeds()
    observer.until(nobody)
    assert server.tokens(name) == [second.token]  # It still holds the lock, but does not lead.


def test_an_observer_says_when_it_has_lost_touch(connect, server, victim, name):
    first = server.take(name, labels={"value": "a"})
    observer = connect(victim.address).send("observe", name=name)
    observer.until(leader("a", first.fencing_token))

    victim.freeze()
    observer.until(unknown)
    victim.thaw()
    observer.until(leader("a", first.fencing_token))  # Although nothing has changed.

    victim.kill()
    observer.until(unknown)
    server.release(first)
    second = server.take(name, labels={"value": "b"})
    victim.start()
    assert leader("b", second.fencing_token)(observer.until(lambda reply: not unknown(reply)))


def test_a_quiet_election_is_not_a_loss_of_touch(client, server, name):
    is_leader = leader("a", server.take(name, labels={"value": "a"}).fencing_token)
    observer = client.send("observe", name=name)
    observer.until(is_leader)
    outlast(4000)  # Longer than the silence that an observer allows.
    while not observer.replies.empty():
        assert is_leader(observer.reply())


def test_an_observer_does_not_know_during_a_pause(connect, paused, name):
    client = connect(paused.address)
    assert unknown(client.send("observe", name=name).reply())
    assert unknown(client.send("watch", name=name).reply())
