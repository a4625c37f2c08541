"""Leader election, with followers that find the leader."""

import time
from collections.abc import Callable, Iterator

import grpc

from lockside.v1 import lock_pb2 as pb
from lockside.v1.lock_pb2_grpc import LockServiceStub
from lockside_client import Lease, LeaseLost, LockHeld, lock


def campaign(stub: LockServiceStub, name: str, address: str, lead: Callable[[Lease], None]) -> None:
    """Calls `lead` whenever elected, until it returns with the lease still held."""
    while True:
        try:
            with lock(stub, name, wait=3600, labels={"address": address}) as lease:
                lead(lease)
            return
        except (LockHeld, LeaseLost):
            continue


def leaders(stub: LockServiceStub, name: str) -> Iterator[str | None]:
    """Yields the leader's address, or None while there is none, whenever it may have changed."""
    while True:
        try:
            for update in stub.Watch(pb.WatchRequest(name=name)):
                active = (h for h in update.lock.holders if h.state == pb.HOLDER_STATE_ACTIVE)
                yield next((holder.labels["address"] for holder in active), None)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
        time.sleep(0.1)
