from pathlib import Path

from harness.waiting import LONG_MS, SHORT_MS
from lockside.v1 import lock_pb2 as pb


def test_shared(client, server, name):
    readers = [client.take(name, mode="shared", wait=0) for _ in range(2)]
    writer = client.acquire(name)
    server.await_waiters(name, 1)
    assert server.tokens(name) == [reader.token for reader in readers]
    for reader in readers:
        reader.release().succeeds()
    client.lease(writer)
    client.acquire(name, mode="shared", wait=0).fails("held")


def test_semaphore(client, name):
    permit = {"mode": "semaphore", "max_holders": 2, "wait": 0}
    first, _ = client.take(name, **permit), client.take(name, **permit)
    client.acquire(name, **permit).fails("held")
    first.release().succeeds()
    client.take(name, **permit)


def test_re_entry(client, server, name):
    outer = client.take(name)
    inner = client.take(name, parent=outer.id, wait=0)
    assert inner.token == outer.token
    inner.release().succeeds()
    assert outer.held()
    assert server.tokens(name) == [outer.token]
    outer.release().succeeds()
    assert not server.tokens(name)


def test_a_reader_reads_again_behind_a_waiting_writer(client, server, name):
    outer = client.take(name, mode="shared")
    writer = client.acquire(name)
    server.await_waiters(name, 1)
    inner = client.take(name, mode="shared", parent=outer.id)
    assert inner.token == outer.token
    outer.release().succeeds()
    assert server.tokens(name) == [inner.token]
    inner.release().succeeds()
    client.lease(writer).release().succeeds()


def test_a_writer_reads(client, server, name):
    writer = client.take(name)
    reader = client.take(name, mode="shared", parent=writer.id)
    assert reader.token == writer.token
    reader.release().succeeds()
    client.acquire(name, mode="shared", wait=0).fails("held")
    writer.release().succeeds()
    assert not server.tokens(name)


def test_an_upgrade_is_refused(client, server, name):
    reader = client.take(name, mode="shared")
    client.acquire(name, parent=reader.id).fails("invalid")
    assert server.inspect(name).waiter_count == 0
    reader.release().succeeds()
    assert not server.tokens(name)


def test_re_entry_of_a_lost_lease(client, server, name):
    outer = client.take(name)
    inner = client.take(name, parent=outer.id)
    server.revoke(name, outer.token, force=True)
    outer.loss().succeeds()
    inner.loss().succeeds()
    client.acquire(name, parent=outer.id).fails("lost")


def test_min_hold(client, server, name):
    client.take(name, min_hold_ms=LONG_MS).release().succeeds()
    assert [holder.state for holder in server.inspect(name).holders] == [pb.HOLDER_STATE_LINGERING]
    client.acquire(name, wait=0).fails("held")


def test_several_at_once(client, server, name):
    names = [f"{name}/{letter}" for letter in "cab"]
    call = client.send("acquire_all", names=names, ttl_ms=SHORT_MS)
    tokens = call.succeeds()["tokens"]
    server.await_renewals(names[0], SHORT_MS)
    assert [server.tokens(one) for one in names] == [[token] for token in tokens]
    client.send("release", lease=call.id).succeeds()
    assert not any(map(server.tokens, names))


def test_several_are_all_or_none(client, server, name):
    first, second = f"{name}/a", f"{name}/b"
    server.take(second, owner="another program")
    for wait in 0, 1000:
        call = client.send("acquire_all", names=[first, second], wait=wait, ttl_ms=LONG_MS)
        assert call.fails("held")["holder"]["owner"] == "another program"
        server.await_free(first)


def test_losing_one_of_several_fails_the_block_and_frees_all(client, server, name):
    names = [f"{name}/{letter}" for letter in "abc"]
    call = client.send("acquire_all", names=names, ttl_ms=LONG_MS)
    server.revoke(names[1], call.succeeds()["tokens"][1], force=True)
    client.send("release", lease=call.id).fails("lost")
    for one in names:
        server.await_free(one)


def test_release_on_exit(connect, server, name):
    client = connect(server.unix)
    ordinary = client.take(f"{name}/ordinary")
    client.take(name, release_on_exit=True)
    server.await_confirmed(name)
    server.await_confirmed(f"{name}/ordinary")
    client.kill()
    server.await_free(name)
    assert server.tokens(f"{name}/ordinary") == [ordinary.token]


def test_release_on_exit_is_refused_over_tcp(client, server, name):
    client.acquire(name, release_on_exit=True).fails("invalid")
    assert not server.tokens(name)


def test_release_on_exit_is_refused_through_a_proxy(connect, site, server, name):
    client = connect(site.proxy(server).address)
    client.acquire(name, release_on_exit=True).fails("invalid")
    assert not server.tokens(name)
    client.take(name).release().succeeds()


def test_release_on_exit_follows_a_server_to_its_new_socket(connect, server, victim, name):
    client = connect(victim.unix)
    client.take(name, release_on_exit=True).release().succeeds()
    victim.stop()
    client.acquire(name, release_on_exit=True, wait=0).fails("unavailable")
    waiter = client.acquire(name, release_on_exit=True)
    victim.start()
    client.lease(waiter)
    server.await_confirmed(name)
    client.kill()
    server.await_free(name)


def test_release_on_exit_is_repeated_if_the_socket_has_changed(connect, site, server, name):
    # To the library this is a server that restarts between its look at the socket and its call.
    proxy = site.proxy(server)
    path = Path(proxy.address.removeprefix("unix:"))
    link = path.with_name("link.sock")
    link.hardlink_to(server.unix.removeprefix("unix:"))
    proxy.on_connect = lambda: link.replace(path)
    lease = connect(proxy.address).take(name, release_on_exit=True)
    assert server.tokens(name) == [lease.token]


def test_inspect(client, server, name):
    assert client.send("inspect", name=name).succeeds()["lock"] == {"holders": [], "waiters": 0}
    lease = server.take(name, owner="me", labels={"a": "b"})
    client.acquire(name)
    server.await_waiters(name, 1)
    holder = {"owner": "me", "token": lease.fencing_token, "labels": {"a": "b"}}
    lock = client.send("inspect", name=name).succeeds()["lock"]
    assert lock == {"holders": [holder], "waiters": 1}


def test_list_reads_every_page(client, server, name):
    names = {f"{name}/{i}" for i in range(1010)}
    for one in [*names, f"{name}-outside"]:
        server.take(one)
    assert set(client.send("list", prefix=f"{name}/").succeeds()["names"]) == names


def test_revoke(client, server, name):
    token = server.take(name).fencing_token
    assert client.send("revoke", name=name, token=token + 1).succeeds()["revoked"] is False
    assert client.send("revoke", name=name, token=token).succeeds()["revoked"] is True
    assert [holder.state for holder in server.inspect(name).holders] == [pb.HOLDER_STATE_REVOKED]
    assert client.send("revoke", name=name, token=token, force=True).succeeds()["revoked"] is True
    assert not server.tokens(name)


def test_watch(client, server, name):
    def shows(*tokens):
        return lambda r: "lock" in r and tuple(h["token"] for h in r["lock"]["holders"]) == tokens

    watch = client.send("watch", name=name)
    watch.until(shows())
    lease = server.take(name)
    watch.until(shows(lease.fencing_token))
    server.release(lease)
    watch.until(shows())
