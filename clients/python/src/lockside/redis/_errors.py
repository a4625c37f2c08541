"""redis-py's own errors where it is installed, so that `except` clauses need no change."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from lockside._errors import Unavailable

__all__ = ["Disconnected", "LockError", "LockNotOwnedError", "as_redis_py_fails"]

if TYPE_CHECKING:
    from redis.exceptions import ConnectionError as RedisConnectionError
    from redis.exceptions import LockError, LockNotOwnedError
else:
    try:
        from redis.exceptions import ConnectionError as RedisConnectionError
        from redis.exceptions import LockError, LockNotOwnedError
    except ImportError:

        class RedisConnectionError(Exception):
            """Stands in for redis-py's ConnectionError."""

        class LockError(ValueError):
            """The lock could not be acquired, or is not locked."""

        class LockNotOwnedError(LockError):
            """The lock was lost, or its timeout has passed."""


class Disconnected(Unavailable, RedisConnectionError):
    """An outage, as both libraries name it."""


@contextlib.contextmanager
def as_redis_py_fails() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        raise Disconnected(str(error), error.reason, error.retry_after) from None
