"""The stand-in for redis-py's Lock. What can is run against redis-py's own as well."""

import asyncio
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis.asyncio
from redis.exceptions import LockError, LockNotOwnedError
from support import holders, output_of, until

import lockside.redis.asyncio
from lockside.redis import Lock


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    path = tmp_path_factory.mktemp("redis") / "s"
    command = ["redis-server", "--port", "0", "--save", "", "--unixsocket", str(path)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            until(path.exists)
            with redis.Redis(unix_socket_path=str(path)) as connection:
                yield connection
        finally:
            server.terminate()


@pytest.fixture(params=["redis-py", "lockside"])
def make(request, real):
    real.flushall()
    if request.param == "redis-py":
        return real.lock
    request.getfixturevalue("lockside_server")
    return lambda name, **options: real.lock(name, lock_class=Lock, **options)


def test_it_excludes_and_knows_its_owner(make):
    first, second = make("a"), make(b"a", blocking_timeout=0.2)
    assert first.acquire(token="mine")
    assert (first.local.token, first.owned(), second.owned()) == (b"mine", True, False)
    assert second.locked()
    assert (second.acquire(), second.acquire(blocking=False)) == (False, False)
    with pytest.raises(LockError) as refusal, second:
        pass
    assert refusal.value.lock_name in ("a", b"a")
    first.release()
    assert (first.local.token, first.locked()) == (None, False)
    with pytest.raises(LockError):
        first.release()


def test_a_timeout_frees_the_lock_and_fails_the_release(make):
    first, second = make("a", timeout=0.5), make("a")
    assert first.acquire()
    with second:
        for late in (first.reacquire, lambda: first.extend(5), first.release):
            with pytest.raises(LockNotOwnedError):
                late()
        assert second.owned()


def test_a_late_exit_may_be_only_logged(make, caplog):
    with make("a", timeout=0.2, raise_on_release_error=False) as lock:
        until(lambda: not lock.locked())
    assert caplog.records


def test_extending_moves_the_end(make):
    extended, replaced, control = (make(name, timeout=3) for name in "abc")
    assert extended.acquire()
    assert extended.extend(600)
    assert replaced.acquire()
    assert replaced.extend(600)
    assert replaced.reacquire()
    assert control.acquire()
    until(lambda: not control.locked() and not replaced.locked())
    assert extended.owned()
    assert extended.extend(0.1, replace_ttl=True)
    until(lambda: not extended.locked())


def test_only_a_held_lock_with_a_timeout_is_extended(make):
    with pytest.raises(LockError):
        make("a", timeout=5).extend(1)
    with make("a") as lock, pytest.raises(LockError, match="no timeout"):
        lock.extend(1)


def test_another_thread_may_release_what_is_not_thread_local(make):
    lock = make("a", thread_local=False)
    lock.acquire()
    with ThreadPoolExecutor() as pool:
        pool.submit(lock.release).result()
    assert not lock.locked()


def test_another_thread_does_not_own_it(client):
    with Lock(client, "a") as lock, ThreadPoolExecutor() as pool:
        assert pool.submit(lock.owned).result() is False
        assert isinstance(pool.submit(lock.release).exception(), LockError)
        assert holders(client, "a")[0].token == lock.lease.token


@pytest.mark.parametrize("asks_first", [False, True])
def test_a_loss_that_is_never_released_keeps_nobody_out(client, asks_first):
    lock = Lock(client, "a")
    lock.acquire()
    client.revoke("a", lock.lease.token)
    assert lock.lease.wait_lost(60)
    if asks_first:
        assert not lock.owned()
        until(lambda: not lock.locked())
    with lock:
        assert lock.owned()


def test_an_outage_is_an_error_of_both_libraries(nowhere):
    with pytest.raises(redis.ConnectionError) as outage:
        Lock(lockside.Client(nowhere), "a").acquire(blocking=False)
    assert isinstance(outage.value, lockside.Unavailable)


def test_the_asyncio_lock(lockside_server):
    async def main():
        unused = redis.asyncio.Redis(unix_socket_path="unused")
        first = unused.lock("a", timeout=600, lock_class=lockside.redis.asyncio.Lock)
        second = lockside.redis.asyncio.Lock(unused, "a")
        await first.acquire()
        assert (await first.owned(), await second.locked()) == (True, True)
        assert not await second.acquire(blocking=False)
        assert await first.reacquire()
        await first.extend(0.1, replace_ttl=True)
        async with second:
            with pytest.raises(LockNotOwnedError):
                await first.release()
        assert not await second.locked()

    asyncio.run(main())


def test_it_needs_no_redis_py(lockside_server):
    code = """
        import sys
        sys.modules["redis"] = None
        from lockside.redis import Lock, LockError
        with Lock(None, "a") as lock:
            print(lock.owned())
        try:
            lock.release()
        except LockError as error:
            print(error.lock_name)
    """
    assert output_of(code) == ["True", "a"]
