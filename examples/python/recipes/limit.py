"""At most N concurrent calls, across all hosts."""

from collections.abc import Callable
from typing import TypeVar

from lockside import Client

T = TypeVar("T")


def limited(client: Client, name: str, limit: int, call: Callable[[], T]) -> T:
    with client.lock(name, wait=60, max_holders=limit):
        return call()
