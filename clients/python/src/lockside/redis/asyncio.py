"""A stand-in for redis-py's asyncio Lock."""

from typing import Literal, Self

from lockside._errors import LeaseLost, LockHeld
from lockside.aio import Client, Lease
from lockside.redis._base import BaseLock, client_for
from lockside.redis._errors import LockError, LockNotOwnedError, as_redis_py_fails

__all__ = ["Lock", "LockError", "LockNotOwnedError"]


class Lock(BaseLock[Lease]):
    """An exclusive Lockside lock with the methods and errors of `redis.asyncio.lock.Lock`."""

    async def acquire(
        self,
        blocking: bool | None = None,
        blocking_timeout: float | None = None,
        token: str | bytes | None = None,
        *,
        sleep: float | None = None,
    ) -> bool:
        """True once the lock is held, and False if someone else had it for the whole wait."""
        terms = self._before_acquiring(blocking, blocking_timeout)
        try:
            with as_redis_py_fails():
                lease = await client_for(self.redis, Client).acquire(self._lock_name(), **terms)
        except LockHeld:
            return False
        self._keep(lease, token)
        return True

    async def release(self) -> None:
        """Raises LockNotOwnedError if the lock was lost, or its timeout has passed."""
        lease = self._take_out()
        try:
            await lease.release()
        except LeaseLost:
            raise self._error(LockNotOwnedError, lease._hold.why_ended) from None

    async def locked(self) -> bool:
        """Whether anyone holds the lock."""
        with as_redis_py_fails():
            state = await client_for(self.redis, Client).inspect(self._lock_name())
        return bool(state.holders)

    async def owned(self) -> bool:
        """Whether this object holds the lock. After a loss, asking lets the next holder in."""
        return self._is_owned()

    async def extend(self, additional_time: float, replace_ttl: bool = False) -> Literal[True]:
        """Adds to what is left of the timeout, or replaces it."""
        return self._prolong(additional_time, from_now=replace_ttl)

    async def reacquire(self) -> Literal[True]:
        """Starts the timeout again."""
        return self._prolong(self._span(), from_now=True)

    async def __aenter__(self) -> Self:
        if not await self.acquire():
            raise self._error(LockError, "someone else had it for the whole wait")
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.release()
        except LockError as error:
            self._failed_at_exit(error)
