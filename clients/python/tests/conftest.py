import logging
import socket
import subprocess

import pytest
from relay import Relay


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


@pytest.fixture
def relay(lockside_server):
    with Relay(lockside_server) as relay:
        yield relay


@pytest.fixture
def certificate(tmp_path):
    cert, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    command += [
        "-addext",
        "subjectAltName=IP:127.0.0.1,DNS:localhost",
        "-out",
        cert,
        "-keyout",
        key,
    ]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


@pytest.fixture(autouse=True)
def no_error_on_the_library_thread(caplog):
    yield
    records = caplog.get_records("call")
    assert [record.getMessage() for record in records if record.levelno >= logging.ERROR] == []
