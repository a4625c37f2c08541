"""Leader election, with followers that find the leader."""

from collections.abc import Callable, Iterator

from lockside import Client, Lease, LeaseLost


def campaign(client: Client, name: str, address: str, lead: Callable[[Lease], None]) -> None:
    """Calls `lead` whenever elected, until it returns with the lease still held."""
    while True:
        try:
            with client.campaign(name, address) as lease:
                lead(lease)
            return
        except LeaseLost:
            continue


def leaders(client: Client, name: str) -> Iterator[str | None]:
    """Yields where to send requests: None while there is no leader, or it is not known."""
    for leadership in client.observe(name):
        yield leadership.value if leadership.known else None
