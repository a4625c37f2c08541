"""At most N concurrent calls, across all hosts."""

from collections.abc import Callable
from typing import TypeVar

from lockside.v1 import lock_pb2 as pb
from lockside.v1.lock_pb2_grpc import LockServiceStub
from lockside_client import lock

T = TypeVar("T")


def limited(stub: LockServiceStub, name: str, limit: int, call: Callable[[], T]) -> T:
    with lock(stub, name, wait=60, mode=pb.MODE_SEMAPHORE, max_holders=limit):
        return call()
