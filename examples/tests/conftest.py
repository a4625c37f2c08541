import socket
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import pytest

from harness import Process, Server, Spawn, eventually, free_port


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
def servers(redis: str) -> Iterator[list[Server]]:
    with children() as spawn:
        yield [Server(spawn, redis), Server(spawn, redis)]


@pytest.fixture
def server(servers: list[Server]) -> Server:
    return servers[0]


@pytest.fixture
def victim(spawn: Spawn, redis: str) -> Server:
    """A further server, which the test may freeze or kill."""
    return Server(spawn, redis)


@pytest.fixture
def name() -> str:
    return f"test/{uuid.uuid4()}"
