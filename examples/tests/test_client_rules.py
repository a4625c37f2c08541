"""The four clients against a scripted server, for timings that a real one will not give."""

import queue
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from typing import Any

import grpc
import pytest

from harness import LANGUAGES, LOST, TIMEOUT, Spawn, demo, eventually
from lockside.v1 import lock_pb2 as pb

pytestmark = pytest.mark.parametrize("language", LANGUAGES)

HOUR = 3600


def lease(expires_in: float, elapsed: float = 0) -> pb.Lease:
    return pb.Lease(
        id="lease",
        name="lock",
        fencing_token=1,
        expires_in=timedelta(seconds=expires_in),
        elapsed=timedelta(seconds=elapsed),
    )


class Scripted:
    """Records calls, and answers each with the next thing that the test has queued."""

    def __init__(self) -> None:
        self.acquires: list[pb.AcquireRequest] = []
        self.heartbeats: list[pb.HeartbeatRequest] = []
        self.releases: list[str] = []
        self.grants: queue.SimpleQueue[pb.Lease | None] = queue.SimpleQueue()
        self.responses: queue.SimpleQueue[pb.HeartbeatResponse | None] = queue.SimpleQueue()
        self.address = ""

    def acquire(self, request: pb.AcquireRequest, call: grpc.ServicerContext) -> pb.AcquireResponse:
        self.acquires.append(request)
        if (grant := self.grants.get(timeout=TIMEOUT)) is None:
            call.abort(grpc.StatusCode.UNAVAILABLE, "the outcome is unknown")
        return pb.AcquireResponse(lease=grant)

    def heartbeat(
        self, requests: Iterator[pb.HeartbeatRequest], call: grpc.ServicerContext
    ) -> Iterator[pb.HeartbeatResponse]:
        call.add_callback(lambda: self.responses.put(None))
        for request in requests:
            self.heartbeats.append(request)
            yield from iter(self.responses.get, None)
            return

    def release(self, request: pb.ReleaseRequest, _: grpc.ServicerContext) -> pb.ReleaseResponse:
        self.releases.append(request.lease_id)
        return pb.ReleaseResponse(released=True)


@pytest.fixture
def scripted() -> Iterator[Scripted]:
    script = Scripted()
    methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
        "Acquire": grpc.unary_unary_rpc_method_handler(
            script.acquire, pb.AcquireRequest.FromString, pb.AcquireResponse.SerializeToString
        ),
        "Heartbeat": grpc.stream_stream_rpc_method_handler(
            script.heartbeat, pb.HeartbeatRequest.FromString, pb.HeartbeatResponse.SerializeToString
        ),
        "Release": grpc.unary_unary_rpc_method_handler(
            script.release, pb.ReleaseRequest.FromString, pb.ReleaseResponse.SerializeToString
        ),
    }
    service = grpc.method_handlers_generic_handler("lockside.v1.LockService", methods)
    server = grpc.server(ThreadPoolExecutor(8), [service])
    script.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield script
    server.stop(None).wait()


def test_repeats_share_a_secret_and_acquisitions_do_not(
    scripted: Scripted, spawn: Spawn, tmp_path: Path, language: str
) -> None:
    counter = tmp_path / "counter"
    counter.write_text("0")
    for grant in [None, None, lease(HOUR), lease(HOUR)]:
        scripted.grants.put(grant)
    assert spawn(demo(language, scripted.address, "lock", "count", str(counter), "2")).status() == 0
    first, second, third, fourth = scripted.acquires
    assert first.retry_secret == second.retry_secret == third.retry_secret != fourth.retry_secret
    assert len(first.retry_secret) >= 16
    assert third.wait.ToNanoseconds() < first.wait.ToNanoseconds()
    assert scripted.releases == ["lease", "lease"]


def test_a_late_grant_starts_no_work(scripted: Scripted, spawn: Spawn, language: str) -> None:
    holder = spawn(demo(language, scripted.address, "lock", "hold"))
    eventually(lambda: scripted.acquires)
    deadline = time.monotonic() + 0.5
    eventually(lambda: time.monotonic() > deadline)
    scripted.grants.put(lease(0.5))
    assert holder.line() is None
    assert holder.status() == LOST
    assert scripted.releases == ["lease"]


def test_time_in_the_queue_counts_and_a_loss_notice_ends_the_work(
    scripted: Scripted, spawn: Spawn, language: str
) -> None:
    scripted.grants.put(lease(0.000001, elapsed=HOUR))
    holder = spawn(demo(language, scripted.address, "lock", "hold"))
    assert holder.token() == 1
    assert eventually(lambda: scripted.heartbeats)[0].lease_ids == ["lease"]
    scripted.responses.put(pb.HeartbeatResponse(lost_lease_ids=["lease"]))
    assert holder.line() == "lost"
    assert holder.status() == LOST


def test_a_late_renewal_revives_nothing(scripted: Scripted, spawn: Spawn, language: str) -> None:
    ttl = 6
    scripted.grants.put(lease(ttl))
    holder = spawn(demo(language, scripted.address, "lock", "hold"))
    holder.token()
    eventually(lambda: scripted.heartbeats)
    holder.freeze()
    deadline = time.monotonic() + ttl
    # The renewal lies ready in the socket when the holder wakes, racing its timer.
    scripted.responses.put(pb.HeartbeatResponse(sequence=1, renewed=[lease(HOUR)]))
    eventually(lambda: time.monotonic() > deadline)
    holder.thaw()
    assert holder.line() == "lost"
    assert holder.status() == LOST
