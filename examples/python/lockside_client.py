"""A Lockside lock as a context manager. Copy this file next to your generated stubs."""

import itertools
import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar

import grpc

from lockside.v1 import lock_pb2 as pb
from lockside.v1.lock_pb2_grpc import LockServiceStub

T = TypeVar("T")

CALL_TIMEOUT = 5.0
PATIENCE = 30.0  # Outlasts a Redis failover and the pause that follows it.
REPEATABLE = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)


class LockHeld(Exception):
    """The lock was not granted in time."""


class LeaseLost(Exception):
    """Someone else may hold the lock by now."""


def connect(server: str) -> LockServiceStub:
    options = [
        # The default back-off grows to two minutes, which outlasts a lease.
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 500),
        # Finds a dead connection during a long wait.
        ("grpc.keepalive_time_ms", 10_000),
        ("grpc.http2.max_pings_without_data", 0),
    ]
    return LockServiceStub(grpc.insecure_channel(server, options))


@contextmanager
def lock(
    stub: LockServiceStub, name: str, *, wait: float = 0, ttl: float = 10, **fields: Any
) -> Iterator["Lease"]:
    """Holds a lock for the length of a `with` block, and raises LeaseLost if it could not.

    `wait` and `ttl` are in seconds; `fields` are any other fields of AcquireRequest.
    """
    secret = str(uuid.uuid4())  # One for all the attempts, so that they get one lease.
    wait_until = time.monotonic() + wait

    def acquire() -> Lease:
        sent = time.monotonic()
        left = max(0, wait_until - sent)
        request = pb.AcquireRequest(
            name=name,
            wait=timedelta(seconds=left),
            ttl=timedelta(seconds=ttl),
            retry_secret=secret,
            **fields,
        )
        return Lease(stub, stub.Acquire(request, timeout=left + CALL_TIMEOUT).lease, sent)

    try:
        lease = _repeat(acquire, until=wait_until + PATIENCE)
    except grpc.RpcError as error:
        if error.code() == grpc.StatusCode.ABORTED:
            raise LockHeld(error.details()) from None
        raise
    try:
        lease.check()  # The grant itself may have come too late.
        yield lease
        lease.check()
    finally:
        lease.ended.set()
        release = pb.ReleaseRequest(lease_id=lease.id)
        with suppress(grpc.RpcError):  # A lease that cannot be released runs out.
            until = time.monotonic() + CALL_TIMEOUT
            _repeat(lambda: stub.Release(release, timeout=CALL_TIMEOUT), until)


class Lease:
    """A granted lock that renews itself. `ended` is set when it is lost or released."""

    def __init__(self, stub: LockServiceStub, grant: pb.Lease, sent: float) -> None:
        self.id = grant.id
        self.name = grant.name
        self.token = grant.fencing_token
        self.ended = threading.Event()
        self._mutex = threading.RLock()
        self._deadline = _deadline(grant, sent)
        threading.Thread(target=self._renew, args=(stub,), daemon=True).start()

    @property
    def held(self) -> bool:
        """Reads the clock, so it is right even just after this process was paused."""
        with self._mutex:
            if time.monotonic() >= self._deadline:
                self.ended.set()
            return not self.ended.is_set()

    def check(self) -> None:
        if not self.held:
            raise LeaseLost(self.name)

    def _renew(self, stub: LockServiceStub) -> None:
        try:
            while self.held:
                self._heartbeat(stub)
        finally:
            self.ended.set()

    def _heartbeat(self, stub: LockServiceStub) -> None:
        """Never blocks on the network, so it also sees the deadline pass in silence."""
        requests: queue.SimpleQueue[pb.HeartbeatRequest | None] = queue.SimpleQueue()
        sent: dict[int, float] = {}
        # gRPC cancels a stream that nothing refers to, and reports a loss only to a reader.
        stream = stub.Heartbeat(iter(requests.get, None))
        threading.Thread(target=self._read, args=(stream, sent), daemon=True).start()
        for sequence in itertools.count(1):
            sent[sequence] = time.monotonic()
            requests.put(pb.HeartbeatRequest(lease_ids=[self.id], sequence=sequence))
            left = self._deadline - time.monotonic()
            self.ended.wait(min(max(left / 3, 0.005), 3))
            if not self.held or not stream.is_active():
                break
        requests.put(None)
        stream.cancel()

    def _read(self, stream: Iterable[pb.HeartbeatResponse], sent: dict[int, float]) -> None:
        with suppress(grpc.RpcError):  # A broken stream is not a loss; _renew opens another.
            for response in stream:
                if response.lost_lease_ids:
                    self.ended.set()
                    return
                asked = sent.pop(response.sequence)
                with self._mutex:
                    if response.renewed and self.held:  # A late renewal revives nothing.
                        self._deadline = max(self._deadline, _deadline(response.renewed[0], asked))


def _deadline(lease: pb.Lease, sent: float) -> float:
    """Leaves the last tenth of the lease for the work to stop in."""
    return sent + (lease.elapsed.ToNanoseconds() + 0.9 * lease.expires_in.ToNanoseconds()) / 1e9


def _repeat(call: Callable[[], T], until: float) -> T:
    while True:
        try:
            return call()
        except grpc.RpcError as error:
            if error.code() not in REPEATABLE or time.monotonic() >= until:
                raise
        time.sleep(0.1)
