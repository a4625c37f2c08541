"""The Java adapter, beside a hand-written Redis helper."""

import time

import pytest

from harness import Process, Server, Spawn, eventually, java


@pytest.fixture
def shell(server: Server, redis: str, spawn: Spawn) -> Process:
    return spawn([*java("example.KeyLockShell"), server.address, redis])


def test_only_the_locking_thread_can_unlock(shell: Process, server: Server, name: str) -> None:
    assert shell.ask(f"t1 new getLock {name} 30") == "true"
    assert shell.ask(f"t1 new getLock {name} 30") == "false"
    assert shell.ask(f"t2 new getLock {name} 30") == "false"
    assert shell.ask(f"t2 new unlock {name}") == "false"
    assert [holder.owner for holder in server.inspect(name).holders] == ["host:t1"]
    assert shell.ask(f"t1 new unlock {name}") == "true"
    assert shell.ask(f"t1 new unlock {name}") == "false"
    assert shell.ask(f"t2 new getLock {name} 30") == "true"


def test_expire_is_seconds_and_timeout_is_millis(shell: Process, server: Server, name: str) -> None:
    assert shell.ask("t1 new getTimeOut") == "200"
    assert shell.ask(f"t1 new getLock {name} 600") == "true"
    [holder] = server.inspect(name).holders
    assert (holder.expires_at - holder.acquired_at).total_seconds() == pytest.approx(600, abs=60)


def test_never_expires_becomes_renewal(shell: Process, server: Server, name: str) -> None:
    # A warm JVM first: this lease has only the server's default ttl of 3 s.
    assert shell.ask(f"t1 new getLock {name}/warm 30") == "true"
    assert shell.ask(f"t1 new getLock {name} 0") == "true"
    server.await_expiry_after(name, time.time() + 6)
    shell.kill()
    eventually(lambda: not server.inspect(name).holders)


def test_old_and_new_do_not_exclude_each_other(shell: Process, name: str) -> None:
    assert shell.ask(f"t1 old getLock {name} 600") == "true"
    assert shell.ask(f"t2 new getLock {name} 600") == "true"


@pytest.mark.parametrize("other", ["old", "new"])
def test_taking_both_excludes_either(shell: Process, server: Server, name: str, other: str) -> None:
    assert shell.ask(f"t1 both getLock {name} 600") == "true"
    assert shell.ask(f"t2 {other} getLock {name} 600") == "false"
    assert shell.ask(f"t2 both unlock {name}") == "false"
    assert shell.ask(f"t1 both unlock {name}") == "true"

    assert shell.ask(f"t2 {other} getLock {name} 600") == "true"
    assert shell.ask(f"t1 both getLock {name} 600") == "false"
    assert shell.ask(f"t2 {other} unlock {name}") == "true"
    # The failed attempt kept neither half.
    assert not server.inspect(name).holders
    assert shell.ask(f"t3 old getLock {name} 600") == "true"
