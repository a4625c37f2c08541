"""The four clients against real servers."""

import sys
from pathlib import Path

import pytest

from harness import EXAMPLES, LANGUAGES, LOST, Server, Spawn, demo, eventually
from lockside_client import LockHeld, lock

each_language = pytest.mark.parametrize("language", LANGUAGES)


def test_four_languages_share_one_counter(
    servers: list[Server], spawn: Spawn, name: str, tmp_path: Path
) -> None:
    counter = tmp_path / "counter"
    counter.write_text("0")
    # All four queue before any starts, so that they really contend.
    with lock(servers[0].stub, name):
        workers = [
            spawn(demo(language, servers[i % 2].address, name, "count", str(counter), "100"))
            for i, language in enumerate(LANGUAGES)
        ]
        eventually(lambda: servers[0].inspect(name).waiter_count == 4)
    assert [worker.status() for worker in workers] == [0, 0, 0, 0]
    assert counter.read_text() == "400"
    assert not servers[0].inspect(name).holders


@each_language
def test_notices_a_revoked_lease(
    servers: list[Server], spawn: Spawn, name: str, language: str
) -> None:
    holder = spawn(demo(language, servers[0].address, name, "hold"))
    assert holder.token() == servers[1].inspect(name).holders[0].fencing_token
    servers[1].revoke(name)
    assert holder.line() == "lost"
    assert holder.status() == LOST
    assert not servers[1].inspect(name).holders


@each_language
def test_notices_a_silent_server_before_the_next_grant(
    server: Server, victim: Server, spawn: Spawn, name: str, language: str
) -> None:
    holder = spawn(demo(language, victim.address, name, "hold"))
    holder.token()
    victim.process.freeze()
    with lock(server.stub, name, wait=60):
        assert holder.lines.get_nowait() == "lost"
    assert holder.status() == LOST


@each_language
def test_holder_and_waiter_survive_a_server_restart(
    server: Server, victim: Server, spawn: Spawn, name: str, language: str
) -> None:
    waiter_name = f"{name}/other"
    with lock(server.stub, waiter_name):
        waiter = spawn(demo(language, victim.address, waiter_name, "hold"))
        holder = spawn(demo(language, victim.address, name, "hold"))
        token = holder.token()
        eventually(lambda: server.inspect(waiter_name).waiter_count == 1)
        victim.process.kill()
        expiry = server.inspect(name).holders[0].expire_time.ToNanoseconds()
        victim.start()
    assert waiter.token() == server.inspect(waiter_name).holders[0].fencing_token
    # A whole ttl further: this renewal came after the old server's last one had run out.
    server.await_expiry_after(name, expiry + 10 * 10**9)
    assert server.inspect(name).holders[0].fencing_token == token
    assert holder.lines.empty()


def test_python_reports_a_held_lock_and_releases_on_error(server: Server, name: str) -> None:
    with pytest.raises(LockHeld), lock(server.stub, name), lock(server.stub, name):
        pytest.fail("granted twice")
    assert not server.inspect(name).holders


def test_quickstart(server: Server, spawn: Spawn) -> None:
    script = EXAMPLES / "python/quickstart.py"
    assert len(script.read_text().splitlines()) < 12
    with lock(server.stub, "invoice/42") as earlier:
        process = spawn([sys.executable, str(script)], {"LOCKSIDE_SERVER": server.address})
        eventually(lambda: server.inspect("invoice/42").waiter_count == 1)
    assert int((process.line() or "").removeprefix("locked with token ")) > earlier.token
    assert process.status() == 0
    assert not server.inspect("invoice/42").holders
