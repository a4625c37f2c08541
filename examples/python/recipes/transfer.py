"""A transfer between two accounts, fenced in SQL."""

from collections.abc import Callable
from sqlite3 import Connection

from lockside import Client, LeaseLost

SCHEMA = """
CREATE TABLE accounts (
    id      TEXT PRIMARY KEY,
    balance BIGINT NOT NULL CHECK (balance >= 0),
    fence   BIGINT NOT NULL DEFAULT 0
)
"""


def stamp_and_read(db: Connection, account: str, token: int) -> int:
    stamp = "UPDATE accounts SET fence = ? WHERE id = ? AND fence < ?"
    with db:  # Once this commits, no earlier holder can write the row.
        db.execute(stamp, (token, account, token))
        row = db.execute("SELECT balance, fence FROM accounts WHERE id = ?", (account,)).fetchone()
    if row is None:
        raise KeyError(account)
    if row[1] != token:
        raise LeaseLost(f"account {account} has a newer holder")
    return int(row[0])


def write(db: Connection, account: str, token: int, balance: int) -> None:
    sql = "UPDATE accounts SET balance = ? WHERE id = ? AND fence = ?"
    if db.execute(sql, (balance, account, token)).rowcount != 1:
        raise LeaseLost(f"account {account} has a newer holder")


def transfer(
    client: Client,
    db: Connection,
    source: str,
    target: str,
    amount: int,
    approve: Callable[[dict[str, int]], None],
) -> None:
    """Moves `amount`, or raises and moves nothing. `approve` sees the balances and may raise."""
    if source == target or amount <= 0:
        raise ValueError("a transfer needs two accounts and a positive amount")
    committed = False
    try:
        with client.lock_all([f"account/{source}", f"account/{target}"], wait=60) as leases:
            tokens = {source: leases[0].token, target: leases[1].token}
            balances = {account: stamp_and_read(db, account, tokens[account]) for account in tokens}
            approve(balances)  # Slow work, outside any transaction.
            with db:
                write(db, source, tokens[source], balances[source] - amount)
                write(db, target, tokens[target], balances[target] + amount)
            committed = True
    except LeaseLost:
        if not committed:  # The database has the last word: a commit must not be repeated.
            raise
