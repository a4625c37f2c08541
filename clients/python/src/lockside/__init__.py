"""Distributed locks from a Lockside server.

with lockside.Client().lock("invoice/42", wait=30) as lease:
    write(lease.token)

`lockside.aio` has the same for asyncio.
"""

import pkgutil

from lockside import aio
from lockside._blocking import Client, Lease, current_lease
from lockside._errors import Cancelled, Denied, Error, Invalid, LeaseLost, LockHeld, Unavailable
from lockside._state import Holder, Leadership, LockState, Waiter
from lockside._terms import Terms

# protoc puts a user's own stubs in lockside/v1/, which this package would otherwise hide.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = [
    "Cancelled",
    "Client",
    "Denied",
    "Error",
    "Holder",
    "Invalid",
    "Leadership",
    "Lease",
    "LeaseLost",
    "LockHeld",
    "LockState",
    "Terms",
    "Unavailable",
    "Waiter",
    "aio",
    "current_lease",
]
