from harness.relay import INTERNAL, RECOVERING, REDIS_DOWN
from harness.waiting import eventually, outlast


def test_an_internal_error_ends_every_call(relayed, relay, server, name):
    lease = relayed.take(f"{name}/held")
    handle = server.take(f"{name}/handed-over").id
    methods = ["Pipeline", "Acquire", "AcquireAll", "Extend", "Release", "Withdraw"]
    methods += ["Inspect", "List", "Revoke", "Watch"]
    relay.refuse(INTERNAL, *methods)
    calls = [
        relayed.acquire(name),
        relayed.send("acquire_all", names=[f"{name}/a", f"{name}/b"]),
        relayed.send("campaign", name=name, value="a"),
        relayed.send("adopt", handle=handle),
        relayed.send("inspect", name=name),
        relayed.send("list", prefix=name),
        relayed.send("revoke", name=name, token=1),
        relayed.send("watch", name=name),
        relayed.send("observe", name=name),
    ]
    for call in calls:
        error = call.until(lambda reply: not reply.get("unknown"))
        assert (error.get("error"), error.get("reason")) == ("unavailable", "INTERNAL"), (
            call.request
        )
    lease.release().reply()

    def is_quiet():
        before = sum(map(relay.sent.count, methods))
        outlast(1000)
        return sum(map(relay.sent.count, methods)) == before

    eventually(is_quiet, "the repeats in the background to end")


def test_a_reason_is_told_by_its_code(relayed, relay, name):
    for refusal in REDIS_DOWN, RECOVERING:
        relay.refuse(refusal, "Pipeline", "AcquireAll")
        one = relayed.acquire(name, wait=0)
        several = relayed.send("acquire_all", names=[f"{name}/a", f"{name}/b"], wait=0)
        assert one.fails("unavailable")["reason"] == refusal.reason
        assert several.fails("unavailable")["reason"] == refusal.reason
