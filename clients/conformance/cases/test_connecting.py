import pytest

from harness.process import address_of
from harness.waiting import PROMPT

OPTIONAL = ["TLS", "SERVER_CA", "CLIENT_CERT", "CLIENT_KEY", "TOKEN", "TOKEN_FILE"]


def use_every_stream(client, server, name):
    """Each of Pipeline, Heartbeat, Watch and a unary call must carry the credentials."""
    watch = client.send("watch", name=name)
    earlier = server.take(name)
    waiter = client.acquire(name)
    server.await_waiters(name, 1)
    server.release(earlier)
    lease = client.lease(waiter)
    assert server.tokens(name) == [lease.token]
    watch.until(lambda r: lease.token in [h["token"] for h in r.get("lock", {}).get("holders", [])])
    assert client.send("inspect", name=name).succeeds()["lock"]["waiters"] == 0
    assert lease.held()
    server.revoke(name, lease.token)
    lease.loss().succeeds()
    lease.release().fails("lost")
    server.await_free(name)


def test_tcp_with_empty_variables(connect, server, name):
    client = connect(server.address, **{f"LOCKSIDE_{key}": "" for key in OPTIONAL})
    use_every_stream(client, server, name)
    assert client.end_input() == 0


def test_unix_socket(connect, server, name):
    use_every_stream(connect(server.unix, LOCKSIDE_TLS="false"), server, name)


def test_unix_socket_with_a_token_file(connect, server, guarded, credentials, tmp_path, name):
    (tmp_path / "token").write_text(f"\ufeff{credentials.token} \r\n", encoding="utf-8")
    client = connect(guarded.unix, LOCKSIDE_TOKEN_FILE=str(tmp_path / "token"))
    use_every_stream(client, server, name)


def test_tls_with_a_token(connect, server, guarded, credentials, name):
    # The auth file does not know this certificate, so only the token can let the client in.
    settings = credentials.client_settings("stranger.test")
    settings.update(LOCKSIDE_SERVER_CA=credentials.ca, LOCKSIDE_TOKEN=credentials.token)
    use_every_stream(connect(guarded.address, **settings), server, name)


@pytest.mark.parametrize("key_format", ["pkcs8", "pkcs1", "sec1"])
def test_tls_with_a_certificate(connect, server, guarded, credentials, name, key_format):
    settings = credentials.client_settings("client.test", key_format)
    client = connect(guarded.address, LOCKSIDE_SERVER_CA=credentials.ca, **settings)
    assert [client.take(name).token] == server.tokens(name)


def test_a_server_of_another_ca_is_refused(connect, guarded, credentials, name):
    settings = credentials.client_settings("client.test")
    client = connect(guarded.address, LOCKSIDE_SERVER_CA=credentials.other_ca, **settings)
    client.acquire(name, wait=2000).fails("unavailable")


def test_a_server_of_another_name_is_refused(connect, site, server, credentials, name):
    misnamed = site.server(server.redis, *credentials.server_flags("elsewhere.test"))
    client = connect(misnamed.address, LOCKSIDE_SERVER_CA=credentials.ca)
    client.acquire(name, wait=2000).fails("unavailable")


def test_tls_never_falls_back_to_plain_text(connect, server, name):
    connect(server.address, LOCKSIDE_TLS="true").acquire(name, wait=2000).fails("unavailable")


def test_a_wrong_token_ends_even_an_endless_wait(connect, guarded, name):
    client = connect(guarded.unix, LOCKSIDE_TOKEN="not-the-token")
    assert "not-the-token" not in client.acquire(name).fails("denied")["message"]
    client.send("inspect", name=name).fails("denied")
    client.send("observe", name=name).until(lambda reply: reply.get("error") == "denied")


def test_calls_outside_the_role_are_denied(connect, guarded, credentials, name):
    client = connect(guarded.unix, LOCKSIDE_TOKEN=credentials.token)
    lease = client.take(name)
    client.acquire("another/prefix").fails("denied")
    client.send("revoke", name=name, token=lease.token).fails("denied")
    lease.release().succeeds()


@pytest.mark.parametrize("variable", ["TOKEN_FILE", "SERVER_CA"])
def test_a_missing_file_is_named(site, language, server, tmp_path, name, variable):
    settings = {f"LOCKSIDE_{variable}": str(tmp_path / "absent-file")}
    client = site.driver(language, server.address, **settings)
    if "error" not in (reply := client.greeting.reply()):
        reply = client.acquire(name, wait=0).reply()
    assert reply.get("error") == "invalid"
    assert "absent-file" in reply["message"]


def test_connects_lazily_and_keeps_trying_at_a_short_pace(connect, site, server, name):
    address = address_of(listener := site.port())
    client = connect(address)
    waiter = client.acquire(name)
    listener.listen()
    listener.settimeout(PROMPT)
    # With gRPC's usual back-off, the seventh try would come after more than PROMPT.
    for _ in range(8):
        listener.accept()[0].close()
    listener.close()
    site.server(server.redis, address=address)
    assert [client.lease(waiter).token] == server.tokens(name)


def test_closing_ends_a_wait(connect, server, name):
    server.take(name)
    client = connect(server.address)
    client.acquire(name)
    server.await_waiters(name, 1)
    assert client.end_input() == 0
    server.await_waiters(name, 0)
