import asyncio
import functools
import inspect
from types import SimpleNamespace

import pytest
from support import holders

import lockside


def test_the_name_comes_from_the_arguments(client):
    @client.locked("{kind}/{order.id}", wait=30)
    def ship(order, kind="order"):
        """Ships it."""
        lease = lockside.current_lease()
        assert holders(client, lease.name)[0].token == lease.token
        return lease.name

    assert ship(SimpleNamespace(id="{kind}")) == "order/{kind}"
    assert ship(kind="gift", order=SimpleNamespace(id=2)) == "gift/2"
    assert (ship.__doc__, list(inspect.signature(ship).parameters)) == (
        "Ships it.",
        ["order", "kind"],
    )
    assert client.list() == []
    with pytest.raises(lockside.Invalid, match="only inside"):
        lockside.current_lease()


def test_a_held_lock_keeps_the_function_from_running(client):
    calls = []
    record = client.locked(lambda number: f"n/{number % 2}", wait=0.1)(lambda n: calls.append(n))
    with client.lock("n/1"):
        record(2)
        with pytest.raises(lockside.LockHeld):
            record(3)
    assert calls == [2]


def test_each_task_sees_its_own_lease(aio):
    @aio.locked("order/{number}")
    async def ship(number, both):
        await both.wait()
        return lockside.aio.current_lease().name

    async def main():
        both = asyncio.Barrier(2)
        return await asyncio.gather(ship(1, both), ship(2, both))

    assert asyncio.run(main()) == ["order/1", "order/2"]


def test_what_would_run_unlocked_is_refused(client, aio):
    async def coroutine():
        pass

    def generator():
        yield

    async def async_generator():
        yield

    for chosen, function in [
        (client, coroutine),
        (client, generator),
        (aio, async_generator),
        (aio, lambda: None),
    ]:
        with pytest.raises(TypeError):
            chosen.locked("a")(function)
    hidden = functools.wraps(coroutine)(lambda: coroutine())
    with pytest.raises(TypeError, match="aio"):
        client.locked("a")(hidden)()


@pytest.mark.parametrize("name", ["order/{id}", "order/{}", "order/{", None])
def test_a_wrong_name_is_refused_at_once(nowhere, name):
    with pytest.raises(lockside.Invalid, match="name"):
        lockside.Client(nowhere).locked(name)(lambda number: None)
