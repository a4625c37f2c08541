"""A grant that may have been lost on its way is withdrawn, and never fetched just to be freed."""

import pytest

from harness.relay import RECOVERING, REDIS_DOWN, UNREACHABLE
from harness.waiting import LONG_MS, PROMPT, eventually, outlast


def lose_a_grant(client, relay, name, **fields):
    relay.delay("Pipeline")
    call = client.acquire(name, cancellable=True, **fields)
    eventually(lambda: relay.delayed, "the grant")
    client.cancel(call)
    call.fails("cancelled", within=PROMPT)
    relay.cut()


def await_withdrawal(relay, name):
    withdrawal = eventually(lambda: relay.sent.withdrawals(name), "a withdrawal")[0]
    assert withdrawal.retry_secret == relay.sent.acquires(name)[-1].retry_secret
    return withdrawal


def test_after_a_cancel(relayed, relay, server, name):
    lose_a_grant(relayed, relay, name, min_hold_ms=LONG_MS)
    await_withdrawal(relay, name)
    server.await_free(name)
    assert len(relay.sent.acquires(name)) == 1


def test_each_of_several_after_a_timeout(relayed, relay, server, name):
    names = [f"{name}/a", f"{name}/b"]
    relay.delay("AcquireAll")
    call = relayed.send("acquire_all", names=names, wait=1000, ttl_ms=LONG_MS)
    eventually(lambda: relay.delayed, "the grants")
    call.fails("unavailable", within=PROMPT)
    relay.cut()
    for one in names:
        await_withdrawal(relay, one)
        server.await_free(one)
        assert len(relay.sent.acquires(one)) == 1


def test_a_re_entry_leaves_its_parent_alone(relayed, relay, server, name):
    outer = relayed.take(name)
    outer_id = relay.lease_ids[name]
    lose_a_grant(relayed, relay, name, parent=outer.id)
    assert await_withdrawal(relay, name).parent_lease_id == outer_id
    assert server.tokens(name) == [outer.token]
    outer.release().succeeds()
    server.await_free(name)


def test_it_is_repeated_until_the_server_can_be_reached(relayed, relay, server, name):
    relay.delay("Pipeline")
    call = relayed.acquire(name, wait=1500)
    eventually(lambda: relay.delayed, "the grant")
    relay.refuse(UNREACHABLE, "Pipeline", "Withdraw")
    relay.cut()
    call.fails("unavailable", within=PROMPT)
    eventually(lambda: len(relay.sent.withdrawals(name)) >= 3, "repeated withdrawals")
    assert server.tokens(name)
    relay.admit()
    server.await_free(name)


@pytest.mark.parametrize("answer", [REDIS_DOWN, RECOVERING], ids=lambda answer: answer.reason)
def test_any_answer_of_the_server_ends_it(relayed, relay, name, answer):
    relay.refuse(answer, "Withdraw")
    lose_a_grant(relayed, relay, name)
    await_withdrawal(relay, name)
    outlast(500)  # A try that the cut broke has been repeated.
    sent = len(relay.sent.withdrawals(name))
    outlast(1000)
    assert len(relay.sent.withdrawals(name)) == sent


def test_closing_does_not_wait_for_an_absent_server(relayed, relay, name):
    relay.refuse(UNREACHABLE, "Withdraw")
    lose_a_grant(relayed, relay, name)
    await_withdrawal(relay, name)
    assert relayed.end_input() == 0
