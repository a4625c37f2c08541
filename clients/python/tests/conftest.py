import logging
import socket

import pytest


@pytest.fixture
def client(lockside_client):
    return lockside_client


@pytest.fixture
def aio(lockside_aio_client):
    return lockside_aio_client


@pytest.fixture
def nowhere():
    """An address that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


@pytest.fixture(autouse=True)
def no_error_on_the_library_thread(caplog):
    yield
    records = caplog.get_records("call")
    assert [record.getMessage() for record in records if record.levelno >= logging.ERROR] == []
