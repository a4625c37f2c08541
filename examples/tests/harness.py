"""Processes and waiting, for the tests."""

import os
import queue
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import lockside

T = TypeVar("T")

EXAMPLES = Path(__file__).resolve().parent.parent
TIMEOUT = 90.0  # Only a failing test waits this long.


def eventually(condition: Callable[[], T | None]) -> T:
    give_up = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.02)
    return result


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def java(main: str, project: str = "java") -> list[str]:
    target = EXAMPLES / project / "target"
    paths = [target / "classes", target / "test-classes", (target / "classpath").read_text()]
    return ["java", "-XX:TieredStopAtLevel=1", "-cp", os.pathsep.join(map(str, paths)), main]


class Process:
    """A child whose output can be awaited line by line."""

    def __init__(self, command: list[str], env: Mapping[str, str] | None = None) -> None:
        self.child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **(env or {})},
        )
        self.lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        assert self.child.stdout
        with self.child.stdout as output:
            for line in output:
                self.lines.put(line.rstrip("\n"))
        self.lines.put(None)

    def line(self) -> str | None:
        """The next line, or None at the end of the output."""
        return self.lines.get(timeout=TIMEOUT)

    def ask(self, line: str) -> str | None:
        print(line, file=self.child.stdin, flush=True)
        return self.line()

    def status(self) -> int:
        return self.child.wait(TIMEOUT)

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()
        assert self.child.stdin
        self.child.stdin.close()


Spawn = Callable[..., Process]


class Server:
    """A Lockside server on a loopback port that it keeps through restarts."""

    def __init__(self, spawn: Spawn, redis: str, state: Path) -> None:
        self.address = f"127.0.0.1:{free_port()}"
        self.client = lockside.Client(self.address)
        self._spawn = spawn
        self._redis = redis
        self._state = state
        self.start()

    def start(self) -> None:
        flags = ["--redis", self._redis, "--listen", self.address]
        flags += ["--grace", "3s", "--default-ttl", "3s"]
        command = [os.environ["LOCKSIDE_BIN"], "serve", *flags]
        self.process = self._spawn(command, {"XDG_STATE_HOME": str(self._state)})
        self.client.acquire("ready", wait=TIMEOUT).release()

    def stop(self) -> None:
        """Leaves in good order, as the other servers would wait for one that had crashed."""
        self.client.close()
        self.process.child.terminate()
        self.process.status()

    def inspect(self, name: str) -> lockside.LockState:
        return self.client.inspect(name, wait=TIMEOUT)

    def revoke(self, name: str, *, force: bool = False) -> None:
        [holder] = self.inspect(name).holders
        assert self.client.revoke(name, holder.token, force=force, wait=TIMEOUT)

    def await_expiry_after(self, name: str, instant: float) -> None:
        """Waits for renewals to carry the lock's one holder past a Unix time."""

        def renewed() -> bool:
            [holder] = self.inspect(name).holders
            return holder.expires_at.timestamp() > instant

        eventually(renewed)
