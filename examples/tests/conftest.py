import os
import socket
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from harness import Process, Server, Spawn, eventually, free_port


def pytest_configure() -> None:
    # The developer's own settings must not steer a test to another server.
    for key in [key for key in os.environ if key.startswith("LOCKSIDE_") and key != "LOCKSIDE_BIN"]:
        del os.environ[key]


@contextmanager
def children() -> Iterator[Spawn]:
    with ExitStack() as stack:

        def spawn(command: list[str], env: Mapping[str, str] | None = None) -> Process:
            process = Process(command, env)
            stack.callback(process.kill)
            return process

        yield spawn


@pytest.fixture
def spawn() -> Iterator[Spawn]:
    with children() as spawn:
        yield spawn


@pytest.fixture(scope="session")
def redis(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    port = free_port()

    def listening() -> bool:
        assert process.child.poll() is None, "redis-server exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with children() as spawn:
        flags = ["--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        process = spawn(["redis-server", *flags, "--dir", str(tmp_path_factory.mktemp("redis"))])
        eventually(listening)
        yield f"redis://127.0.0.1:{port}"


@pytest.fixture(scope="session")
def servers(redis: str, tmp_path_factory: pytest.TempPathFactory) -> Iterator[list[Server]]:
    with children() as spawn:
        yield [Server(spawn, redis, tmp_path_factory.mktemp("state")) for _ in range(2)]


@pytest.fixture
def server(servers: list[Server]) -> Server:
    return servers[0]


@pytest.fixture
def victim(spawn: Spawn, redis: str, tmp_path: Path) -> Iterator[Server]:
    """A further server, which the test may kill and start again."""
    victim = Server(spawn, redis, tmp_path)
    yield victim
    victim.stop()


@pytest.fixture
def name() -> str:
    return f"test/{uuid.uuid4()}"
