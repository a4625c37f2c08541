"""A lock that a view takes and a task releases."""

from collections.abc import Callable

from lockside import Client


def view(client: Client, name: str, enqueue: Callable[[str], None]) -> None:
    """Raises LockHeld while an earlier task is queued or running."""
    with client.lock(name, wait=0, ttl=300) as lease:
        handle = lease.detach()
    try:
        enqueue(handle)
    except Exception:
        client.adopt(handle).release()
        raise


def task(client: Client, handle: str, work: Callable[[int], None]) -> None:
    """Raises LeaseLost, and does no work, if it was queued for longer than the ttl."""
    with client.adopt(handle) as lease:
        work(lease.token)
