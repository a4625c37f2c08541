"""The cron, leader, concurrency, bounded job and handover recipes."""

import os
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from lockside import Lease, LeaseLost, LockHeld

from harness import EXAMPLES, TIMEOUT, Process, Server, Spawn, eventually
from recipes.bounded import run_bounded
from recipes.handover import task, view
from recipes.leader import campaign, leaders
from recipes.limit import limited


def test_cron_job_runs_on_one_host(servers: list[Server], spawn: Spawn, tmp_path: Path) -> None:
    command = (EXAMPLES / "cron/crontab").read_text().split(maxsplit=5)[5]
    runs = tmp_path / "runs"
    (tmp_path / "lockside").symlink_to(os.environ["LOCKSIDE_BIN"])
    job = tmp_path / "nightly-report"
    job.write_text('#!/bin/sh\necho "$LOCKSIDE_FENCING_TOKEN" >> "$RUNS"\n')
    job.chmod(0o755)

    def host(server: Server) -> Process:
        path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
        env = {"PATH": path, "LOCKSIDE_SERVER": server.address, "RUNS": str(runs)}
        return spawn(["sh", "-c", f"exec {command}"], env)

    hosts = [host(server) for server in servers * 2]
    assert [process.status() for process in hosts] == [0, 0, 0, 0]
    # A host whose clock is behind starts after the job has finished.
    assert host(servers[0]).status() == 0
    [holder] = servers[0].inspect("nightly-report").holders
    assert holder.state == "lingering"
    assert runs.read_text() == f"{holder.token}\n"


def test_followers_find_each_leader(servers: list[Server], victim: Server, name: str) -> None:
    seen: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    stop = {"a:80": threading.Event(), "b:80": threading.Event()}
    step_down = threading.Event()

    def follow() -> None:
        for address in leaders(victim.client, name):
            seen.put(address)
            if address is None and stop["a:80"].is_set():
                return

    def stand(server: Server, address: str) -> threading.Thread:
        def lead(lease: Lease) -> None:
            eventually(lambda: stop[address].is_set() or not lease.held)
            step_down.wait(TIMEOUT)

        args = (server.client, name, address, lead)
        thread = threading.Thread(target=campaign, args=args, daemon=True)
        thread.start()
        return thread

    def await_leader(address: str | None) -> None:
        eventually(lambda: seen.get(timeout=TIMEOUT) == address)

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    await_leader(None)
    a = stand(servers[0], "a:80")
    await_leader("a:80")
    b = stand(servers[1], "b:80")
    eventually(lambda: servers[0].inspect(name).waiter_count == 1)

    # A revoked leader still holds the lock, but must not be followed.
    servers[0].revoke(name)
    await_leader(None)
    step_down.set()
    await_leader("b:80")

    # The deposed leader stands again, and the follower outlives its server.
    victim.process.kill()
    victim.start()
    stop["b:80"].set()
    await_leader("a:80")
    stop["a:80"].set()
    for thread in a, b, follower:
        thread.join(TIMEOUT)
        assert not thread.is_alive()


def test_at_most_three_calls_at_once(servers: list[Server], name: str) -> None:
    running: set[int] = set()
    finish = threading.Event()

    def caller(i: int) -> int:
        def call() -> int:
            running.add(i)
            at_once = len(running)
            finish.wait(TIMEOUT)
            running.remove(i)
            return at_once

        return limited(servers[i % 2].client, name, 3, call)

    with ThreadPoolExecutor(8) as pool:
        counts = pool.map(caller, range(8))
        eventually(lambda: len(running) == 3 and servers[0].inspect(name).waiter_count == 5)
        finish.set()
        assert max(counts) == 3
    assert not servers[0].inspect(name).holders


def test_a_job_that_hangs_lets_the_next_one_in(servers: list[Server], name: str) -> None:
    done: list[str] = []

    def hang() -> None:
        with servers[1].client.lock(name, wait=TIMEOUT):
            done.append("the next job")

    with pytest.raises(LeaseLost, match="max_hold"):
        run_bounded(servers[0].client, name, 4, [hang, lambda: done.append("a late step")])
    assert done == ["the next job"]


def test_a_view_hands_its_lock_to_a_task(servers: list[Server], name: str) -> None:
    def refuse(_: str) -> None:
        raise ConnectionError("the broker is away")

    web, worker = servers[0].client, servers[1].client
    queued: list[str] = []
    tokens: list[int] = []
    with pytest.raises(ConnectionError):
        view(web, name, refuse)
    view(web, name, queued.append)
    with pytest.raises(LockHeld):
        view(web, name, queued.append)
    [handle], [holder] = queued, servers[0].inspect(name).holders
    task(worker, handle, tokens.append)
    assert not servers[0].inspect(name).holders
    with pytest.raises(LeaseLost):
        task(worker, handle, tokens.append)
    assert tokens == [holder.token]
