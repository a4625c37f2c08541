"""Processes and waiting, for the tests."""

import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from lockside.v1 import lock_pb2 as pb
from lockside_client import connect

T = TypeVar("T")

EXAMPLES = Path(__file__).resolve().parent.parent
LANGUAGES = ["python", "go", "java", "typescript"]
TIMEOUT = 90.0  # Only a failing test waits this long.
LOST = 74  # The exit status of a demo that lost its lease.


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


def java(main: str) -> list[str]:
    target = EXAMPLES / "java/target"
    paths = [target / "classes", target / "test-classes", (target / "classpath").read_text()]
    return ["java", "-XX:TieredStopAtLevel=1", "-cp", os.pathsep.join(map(str, paths)), main]


def demo(language: str, *args: str) -> list[str]:
    programs = {
        "python": [sys.executable, str(EXAMPLES / "python/demo.py")],
        "go": [str(EXAMPLES / "go/bin/demo")],
        "java": java("example.Demo"),
        "typescript": ["node", str(EXAMPLES / "typescript/dist/demo.js")],
    }
    return [*programs[language], *args]


class Process:
    """A child whose output can be awaited line by line."""

    def __init__(self, command: list[str], env: Mapping[str, str] | None = None) -> None:
        # The developer's own settings must not steer a test to another server.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("LOCKSIDE_")}
        self.child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**inherited, **(env or {})},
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

    def token(self) -> int:
        """Waits until a demo holds its lock."""
        line = self.line() or ""
        assert line.startswith("holding "), line
        return int(line.split()[1])

    def status(self) -> int:
        return self.child.wait(TIMEOUT)

    def freeze(self) -> None:
        self.child.send_signal(signal.SIGSTOP)
        os.waitpid(self.child.pid, os.WUNTRACED)

    def thaw(self) -> None:
        self.child.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()
        assert self.child.stdin
        self.child.stdin.close()


Spawn = Callable[..., Process]


class Server:
    """A Lockside server on a loopback port that it keeps through restarts."""

    def __init__(self, spawn: Spawn, redis: str) -> None:
        self.address = f"127.0.0.1:{free_port()}"
        self.stub = connect(self.address)
        self._spawn = spawn
        self._redis = redis
        self.start()

    def start(self) -> None:
        flags = ["--redis", self._redis, "--listen", self.address]
        flags += ["--grace", "2s", "--default-ttl", "2s"]
        self.process = self._spawn([os.environ["LOCKSIDE_BIN"], "serve", *flags])
        eventually(self._serving)

    def _serving(self) -> bool:
        assert self.process.child.poll() is None, "the server exited"
        request = health_pb2.HealthCheckRequest(service="lockside.v1.LockService")
        with grpc.insecure_channel(
            self.address, [("grpc.use_local_subchannel_pool", 1)]
        ) as channel:
            try:
                response = health_pb2_grpc.HealthStub(channel).Check(request, timeout=5)
            except grpc.RpcError:
                return False
        return bool(response.status == health_pb2.HealthCheckResponse.SERVING)

    def inspect(self, name: str) -> pb.LockState:
        request = pb.InspectRequest(name=name)
        return self.stub.Inspect(request, timeout=TIMEOUT, wait_for_ready=True).lock

    def revoke(self, name: str, *, force: bool = False) -> None:
        [holder] = self.inspect(name).holders
        request = pb.RevokeRequest(name=name, fencing_token=holder.fencing_token, force=force)
        assert self.stub.Revoke(request, timeout=TIMEOUT).revoked

    def await_expiry_after(self, name: str, instant: int) -> None:
        """Waits for renewals to carry the lock's one holder past a time in nanoseconds."""

        def renewed() -> bool:
            [holder] = self.inspect(name).holders
            return holder.expire_time.ToNanoseconds() > instant

        eventually(renewed)
