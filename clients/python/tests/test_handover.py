"""Handing a lease on: to another process, and to a nested call."""

import asyncio
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest import mock

import pytest
from support import PATIENCE, holders, output_of, until, waiters

import lockside.testing


def test_a_lease_passes_to_another_process_and_is_renewed_there(client, caplog):
    code = """
        import lockside
        with lockside.Client().lock("a", ttl=8) as lease:
            print(lease.detach(), lease.token, lease.held)
    """
    handle, token, held = output_of(code)
    with client.adopt(handle) as lease:
        assert (lease.name, lease.token, held) == ("a", int(token), "False")
        (first,) = holders(client, "a")
        until(lambda: holders(client, "a")[0].expires_at > first.expires_at + timedelta(seconds=1))
        with pytest.raises(lockside.Invalid, match="already"):
            client.adopt(handle)
    with pytest.raises(lockside.LeaseLost):
        client.adopt(handle)
    assert caplog.text == ""


def test_a_lease_that_nobody_adopts_runs_out(client):
    lease = client.acquire("a", ttl=2)
    lease.detach()
    until(lambda: not holders(client, "a"))
    with pytest.raises(lockside.LeaseLost, match="detached"):
        lease.detach()


def test_a_revoked_lease_is_not_detached_and_a_wrong_handle_not_adopted(client):
    lease = client.acquire("a")
    client.revoke("a", lease.token)
    with pytest.raises(lockside.LeaseLost, match="revoked"):
        lease.detach()
    for handle in ("nonsense", "", None):
        with pytest.raises(lockside.Invalid):
            client.adopt(handle)


def test_a_loss_cancels_the_block_of_an_adopted_lease(aio):
    async def main():
        async with aio.lock("a") as first:
            handle = await first.detach()
        async with await aio.adopt(handle) as second:
            await aio.revoke("a", second.token)
            await asyncio.Event().wait()

    with pytest.raises(lockside.LeaseLost, match="revoked"):
        asyncio.run(main())


def test_an_adopted_lease_keeps_its_max_hold(client):
    lease = client.adopt(client.acquire("a", ttl=20, max_hold=4).detach())
    assert lease.wait_lost(PATIENCE)
    until(lambda: not holders(client, "a"))
    with pytest.raises(lockside.LeaseLost, match="max_hold"):
        lease.release()
    assert lease._engine.renewer._sequence < 30


def test_a_reader_reads_again_behind_a_writer_and_cannot_upgrade(client):
    with ThreadPoolExecutor() as pool, client.lock("a", shared=True) as outer:
        pool.submit(lambda: client.acquire("a", wait=PATIENCE).release())
        until(lambda: waiters(client, "a"))
        with client.lock("a", shared=True, parent=outer, wait=0) as inner:
            assert inner.token == outer.token
        with pytest.raises(lockside.Invalid, match="upgrade"):
            client.acquire("a", parent=outer)


def test_a_writer_may_read(client):
    with client.lock("a") as outer, client.lock("a", shared=True, parent=outer, wait=0) as inner:
        assert inner.token == outer.token


@pytest.mark.skipif(sys.platform != "linux", reason="release_on_exit needs Linux")
def test_release_on_exit_waits_for_each_new_socket_and_is_not_detached(tmp_path_factory):
    address = f"unix:{tmp_path_factory.mktemp('s')}/s"
    with lockside.Client(address) as client:
        with pytest.raises(lockside.Unavailable, match="no socket"):
            client.acquire("a", release_on_exit=True, wait=0)
        for _ in range(2):
            with (
                lockside.testing.server("--listen", address),
                client.lock("a", release_on_exit=True, wait=PATIENCE) as lease,
                pytest.raises(lockside.Invalid, match="release_on_exit"),
            ):
                lease.detach()


@pytest.mark.skipif(sys.platform != "linux", reason="release_on_exit needs Linux")
def test_release_on_exit_is_repeated_if_the_socket_changed_after_the_stat(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    with (
        lockside.testing.server("--listen", f"unix:{folder}/s") as address,
        lockside.Client(address) as client,
    ):
        client.list()  # This connection stays, whatever becomes of the path.
        (folder / "s").rename(folder / "real")
        (folder / "s").touch()
        with pytest.raises(lockside.Invalid):
            client.acquire("a", release_on_exit=True, wait=0)
        stat, looks = os.stat, []

        def stat_then_restore(path, **options):
            found = stat(path, **options)
            if str(path) == f"{folder}/s" and not looks:
                looks.append((folder / "real").rename(folder / "s"))
            return found

        with mock.patch("os.stat", stat_then_restore):
            client.acquire("a", release_on_exit=True, wait=0).release()
        assert looks
