"""Waiting for conditions."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

TIMEOUT = 30.0  # Only a failing case waits this long.
# Far above the second that a library may take, and far below any pause or outage of the cases.
PROMPT = 8.0
# Once the server has confirmed this ttl, expiry cannot hide a lease that was left behind. At first
# it confirms only its grace to a library: see Server.await_confirmed and Relay.passes_renews.
LONG_MS = 600_000
# Short enough to wait out, and long enough to renew on a busy machine.
SHORT_MS = 3_000


def eventually(condition: Callable[[], T | None], what: str) -> T:
    give_up = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < give_up, f"waited in vain for {what}"
        time.sleep(0.02)
    return result


def outlast(milliseconds: int) -> None:
    """For the cases whose condition is that a time has passed."""
    time.sleep(milliseconds / 1000)
