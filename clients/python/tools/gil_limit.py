"""Finds how long native code may keep the GIL at a time before it costs a lease.

For each kind of connection and of work it tries steps of several lengths, each in a process of its
own that works for three ttls, and prints how many of those kept their lease.
"""

import argparse
import contextlib
import ctypes
import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import lockside.testing

SHARES_OF_TTL = (0.1, 0.25, 0.34, 0.5, 0.6, 0.75)
PROCESSES_AT_ONCE = 30
STYLES = ("main thread", "other thread, check()", "other thread")


def work(ttl: float, step: float, checks: bool) -> None:
    # Keeps the GIL as a long computation would, but leaves the CPU to the other processes.
    usleep = ctypes.PyDLL(None).usleep
    with lockside.Client().lock(f"gil/{os.getpid()}", ttl=ttl) as lease:
        time.sleep(random.choice([0, random.uniform(0, ttl / 3)]))
        until = time.monotonic() + 3 * ttl
        while time.monotonic() < until:
            usleep(round(step * 1e6))
            if checks:
                lease.check()


@contextlib.contextmanager
def connections() -> Iterator[dict[str, dict[str, str]]]:
    with tempfile.TemporaryDirectory() as folder:
        cert, key = f"{folder}/cert.pem", f"{folder}/key.pem"
        openssl = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
        openssl += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
        subprocess.run(openssl, check=True, capture_output=True)
        with (
            lockside.testing.server() as plain,
            lockside.testing.server("--tls-cert", cert, "--tls-key", key) as secure,
        ):
            yield {
                "plain": {"LOCKSIDE_SERVER": plain},
                "TLS": {"LOCKSIDE_SERVER": secure, "LOCKSIDE_SERVER_CA": cert},
            }


def keeps_lease(settings: dict[str, str], ttl: float, step: float, style: str) -> bool:
    command = [sys.executable, __file__, "--ttl", str(ttl), "--step", str(step), "--style", style]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("LOCKSIDE_")}
    done = subprocess.run(command, env=environment | settings, capture_output=True, text=True)
    if done.returncode and "LeaseLost" not in done.stderr:
        raise RuntimeError(done.stderr)
    return done.returncode == 0


def measure(ttl: float, runs: int) -> None:
    print(f"leases kept out of {runs}, with a ttl of {ttl:g} s and steps of")
    print(" " * 30 + "".join(f"{share * ttl:>7.1f} s" for share in SHARES_OF_TTL))
    with connections() as kinds, ThreadPoolExecutor(PROCESSES_AT_ONCE) as pool:
        for (kind, settings), style in itertools.product(kinds.items(), STYLES):
            cells = [
                [pool.submit(keeps_lease, settings, ttl, share * ttl, style) for _ in range(runs)]
                for share in SHARES_OF_TTL
            ]
            title = f"{kind}, {style}"
            counts = (sum(run.result() for run in cell) for cell in cells)
            print(f"{title:30}" + "".join(f"{count:>9}" for count in counts), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ttl", type=float, default=10)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--step", type=float, help="be one process, with steps of this length")
    parser.add_argument("--style", choices=STYLES, default=STYLES[0], help="with --step")
    options = parser.parse_args()
    if options.step is None:
        measure(options.ttl, options.runs)
    elif options.style == "main thread":
        work(options.ttl, options.step, checks=False)
    else:
        with ThreadPoolExecutor() as other:
            other.submit(work, options.ttl, options.step, "check" in options.style).result()
