"""The fenced transfer, on SQLite."""

import sqlite3
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import pytest
from lockside import Lease, LeaseLost

from harness import TIMEOUT, Server, eventually
from recipes import transfer as recipe


class Bank:
    def __init__(self, path: Path, name: str) -> None:
        self.path = path
        self.a, self.b = f"{name}/a", f"{name}/b"
        with closing(sqlite3.connect(path)) as db, db:
            db.execute(recipe.SCHEMA)
            db.executemany("INSERT INTO accounts VALUES (?, 100, 0)", [[self.a], [self.b]])

    def balances(self) -> list[int]:
        with closing(sqlite3.connect(self.path)) as db:
            return [row[0] for row in db.execute("SELECT balance FROM accounts ORDER BY id")]

    def move(self, server: Server, amount: int, pause: "Pause | None" = None) -> None:
        """From a to b, or the other way if the amount is negative."""
        source, target = (self.a, self.b) if amount > 0 else (self.b, self.a)
        with closing(sqlite3.connect(self.path, timeout=TIMEOUT)) as db:
            recipe.transfer(
                server.client, db, source, target, abs(amount), pause or (lambda _: None)
            )

    def take_locks_away(self, server: Server) -> None:
        for account in self.a, self.b:
            server.revoke(f"account/{account}", force=True)


class Pause:
    """Stalls a transfer between its reads and its writes."""

    def __init__(self) -> None:
        self.reached = threading.Event()
        self.resume = threading.Event()

    def __call__(self, _: dict[str, int]) -> None:
        self.reached.set()
        assert self.resume.wait(TIMEOUT)


@pytest.fixture
def bank(tmp_path: Path, name: str) -> Bank:
    return Bank(tmp_path / "bank.db", name)


def race(bank: Bank, servers: list[Server]) -> Future[None]:
    """A stale holder moves 10 between its successor's read and write of a transfer of 1."""
    stale_pause, next_pause = Pause(), Pause()
    with ThreadPoolExecutor(2) as pool:
        stale = pool.submit(bank.move, servers[0], 10, stale_pause)
        assert stale_pause.reached.wait(TIMEOUT)
        bank.take_locks_away(servers[0])
        successor = pool.submit(bank.move, servers[1], 1, next_pause)
        assert next_pause.reached.wait(TIMEOUT)
        stale_pause.resume.set()
        eventually(stale.done)
        next_pause.resume.set()
        successor.result()
    return stale


def test_stamping_before_reading_stops_the_stale_holder(bank: Bank, servers: list[Server]) -> None:
    assert isinstance(race(bank, servers).exception(), LeaseLost)
    assert bank.balances() == [99, 101]


def test_checking_only_on_the_write_loses_an_update(
    bank: Bank, servers: list[Server], monkeypatch: pytest.MonkeyPatch
) -> None:
    def read(db: Connection, account: str, _: int) -> int:
        return int(db.execute("SELECT balance FROM accounts WHERE id = ?", [account]).fetchone()[0])

    def write(db: Connection, account: str, token: int, balance: int) -> None:
        sql = "UPDATE accounts SET balance = ?, fence = ? WHERE id = ? AND fence <= ?"
        if db.execute(sql, (balance, token, account, token)).rowcount != 1:
            raise LeaseLost(account)

    monkeypatch.setattr(recipe, "stamp_and_read", read)
    monkeypatch.setattr(recipe, "write", write)
    # Both transfers report success, yet the 10 never arrives.
    assert race(bank, servers).exception() is None
    assert bank.balances() == [99, 101]


def test_a_commit_stands_although_the_lease_was_lost(
    bank: Bank, server: Server, monkeypatch: pytest.MonkeyPatch
) -> None:
    leases: list[Lease] = []
    lock_all = server.client.lock_all

    @contextmanager
    def recorded(*args: Any, **options: Any) -> Iterator[list[Lease]]:
        with lock_all(*args, **options) as taken:
            leases.extend(taken)
            yield taken

    def lose_both(_: dict[str, int]) -> None:
        bank.take_locks_away(server)
        assert [lease.wait_lost(TIMEOUT) for lease in leases] == [True, True]

    monkeypatch.setattr(server.client, "lock_all", recorded)
    with closing(sqlite3.connect(bank.path)) as db:
        recipe.transfer(server.client, db, bank.a, bank.b, 10, lose_both)
    assert bank.balances() == [90, 110]


def test_a_stale_holder_cannot_stamp(bank: Bank) -> None:
    with closing(sqlite3.connect(bank.path)) as db:
        assert recipe.stamp_and_read(db, bank.a, 2) == 100
        with pytest.raises(LeaseLost):
            recipe.stamp_and_read(db, bank.a, 1)


def test_opposite_transfers_neither_deadlock_nor_lose_money(
    bank: Bank, servers: list[Server]
) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(bank.move, servers * 10, [3, -1] * 10))
    assert bank.balances() == [80, 120]


def test_an_overdraft_moves_nothing(bank: Bank, server: Server) -> None:
    with pytest.raises(sqlite3.IntegrityError):
        bank.move(server, 101)
    assert bank.balances() == [100, 100]
