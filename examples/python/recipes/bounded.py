"""A job that cannot keep its lock for ever, even if it hangs."""

from collections.abc import Callable, Iterable

from lockside import Client


def run_bounded(
    client: Client, name: str, limit: float, steps: Iterable[Callable[[], None]]
) -> None:
    with client.lock(name, wait=60, max_hold=limit) as lease:
        for step in steps:
            lease.check()
            step()
