from concurrent.futures import ThreadPoolExecutor

from harness.driver import LANGUAGES
from harness.waiting import LONG_MS

ROUNDS = 40


def contend(clients, server, name):
    """Each client adds to a counter that only the lock guards."""
    counter = 0
    tokens = []

    def count(client):
        nonlocal counter
        for _ in range(ROUNDS):
            lease = client.take(name)
            value = counter
            tokens.append(lease.token)
            assert lease.held()  # A round trip between the read and the write.
            counter = value + 1
            lease.release().succeeds()

    gate = server.take(name)
    with ThreadPoolExecutor(len(clients)) as pool:
        runs = pool.map(count, clients)
        server.await_waiters(name, len(clients))  # So that they really contend.
        server.release(gate)
        list(runs)
    assert counter == ROUNDS * len(clients)
    assert tokens == sorted(set(tokens))
    assert not server.tokens(name)


def test_callers_of_one_client_exclude_each_other(client, server, name):
    contend([client] * 4, server, name)


def test_all_libraries_together(site, server, guarded, credentials, name):
    tls = {"LOCKSIDE_SERVER_CA": credentials.ca, **credentials.client_settings("client.test")}
    routes = [(server.address, {}), (server.unix, {}), (guarded.address, tls)] * 2
    clients = [
        site.driver(language, address, **settings)
        for language, (address, settings) in zip(LANGUAGES, routes, strict=True)
    ]
    for client in clients:
        client.greeting.succeeds()
    contend(clients, server, name)

    # Each leads in turn, and all the others see it.
    observers = [client.send("observe", name=name) for client in clients]
    for language, client in zip(LANGUAGES, clients, strict=True):
        term = client.lease(client.send("campaign", name=name, value=language, ttl_ms=LONG_MS))
        expected = {"leader": {"value": language, "token": term.token}}
        for observer in observers:
            observer.until(expected.__eq__)
        term.release().succeeds()
