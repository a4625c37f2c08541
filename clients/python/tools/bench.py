"""Cycles a second beside redis-py's Lock on the same Redis, and 10,000 leases in one process."""

import asyncio
import contextlib
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import partial

import redis
import redis.asyncio

import lockside

ROUNDS = 5
ROUND_SECONDS = 0.6
LEASES = 10_000
TTL = 5


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def running(folder: str, command: list[str]) -> Iterator[None]:
    environment = {"PATH": os.environ["PATH"], "XDG_STATE_HOME": folder}
    with open(f"{folder}/log", "a") as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.terminate()
        process.wait()


def threaded_rate(lock: Callable[[str], AbstractContextManager[object]], callers: int) -> float:
    ready = threading.Barrier(callers)

    def cycle(name: str) -> tuple[int, float, float]:
        ready.wait()
        count, began = 0, time.monotonic()
        while time.monotonic() < began + ROUND_SECONDS:
            with lock(name):
                count += 1
        return count, began, time.monotonic()

    with ThreadPoolExecutor(callers) as pool:
        counts, starts, ends = zip(*pool.map(cycle, names(callers)), strict=True)
    return float(sum(counts) / (max(ends) - min(starts)))


async def task_rate(
    lock: Callable[[str], AbstractAsyncContextManager[object]], callers: int
) -> float:
    began = time.monotonic()

    async def cycle(name: str) -> int:
        count = 0
        while time.monotonic() < began + ROUND_SECONDS:
            async with lock(name):
                count += 1
        return count

    return sum(await asyncio.gather(*map(cycle, names(callers)))) / (time.monotonic() - began)


def names(count: int) -> list[str]:
    return [f"bench/{number}" for number in range(count)]


def compare(
    library: str, peer: str, ours: Callable[[int], float], theirs: Callable[[int], float]
) -> bool:
    """Prints the rows, and says whether the library is level or ahead with 64 callers."""
    ours(64), theirs(64)  # Opens the connections.
    for callers in (1, 64):
        rounds = [(ours(callers), theirs(callers)) for _ in range(ROUNDS)]
        our_rate, their_rate = map(statistics.median, zip(*rounds, strict=True))
        figures = f"{our_rate:,.0f} | {their_rate:,.0f} | {our_rate / their_rate:.2f}"
        print(f"| {library} | {peer} | {callers} | {figures} |", flush=True)
    return bool(our_rate >= their_rate)


def hold_many(client: lockside.Client) -> bool:
    with ThreadPoolExecutor(64) as pool:
        leases = list(pool.map(partial(client.acquire, ttl=TTL), names(LEASES)))
    time.sleep(TTL + 2)
    threads, on_server = threading.active_count(), len(client.list("bench/"))
    lost = max(sum(not lease.held for lease in leases), LEASES - on_server)
    held = f"{LEASES:,} leases with a ttl of {TTL} s, held for {TTL + 2} s"
    print(f"\nPython: {held}: {threads} threads in the process, {lost} lost")
    return lost == 0 and threads <= 2


def measure(address: str, redis_port: int) -> bool:
    client = lockside.Client(address, tls=False, token="")
    aio_client = lockside.aio.Client(address, tls=False, token="")
    with client, asyncio.Runner() as runner:
        client.acquire("ready", wait=30).release()
        peer = redis.Redis("127.0.0.1", redis_port)
        aio_peer = redis.asyncio.Redis(host="127.0.0.1", port=redis_port)
        met = [
            compare(
                "Python",
                "redis-py `Lock`",
                partial(threaded_rate, partial(client.lock, ttl=TTL)),
                partial(threaded_rate, partial(peer.lock, timeout=TTL)),
            ),
            compare(
                "Python asyncio",
                "redis-py asyncio `Lock`",
                lambda n: runner.run(task_rate(partial(aio_client.lock, ttl=TTL), n)),
                lambda n: runner.run(task_rate(partial(aio_peer.lock, timeout=TTL), n)),
            ),
        ]
        runner.run(aio_peer.aclose())
        runner.close()
        return hold_many(client) and all(met)


def main() -> None:
    redis_port, address = free_port(), f"127.0.0.1:{free_port()}"
    store = ["redis-server", "--save", "", "--bind", "127.0.0.1", "--port", str(redis_port)]
    server = [os.environ.get("LOCKSIDE_BIN") or "lockside", "serve", "--listen", address]
    server += ["--redis", f"redis://127.0.0.1:{redis_port}"]
    server += ["--grace", f"{TTL}s", "--default-ttl", f"{TTL}s"]
    with tempfile.TemporaryDirectory() as folder, running(folder, store), running(folder, server):
        if not measure(address, redis_port):
            sys.exit("a target was missed")


if __name__ == "__main__":
    main()
