import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import output_of

import lockside.testing

PROTOS = Path(__file__).parents[3] / "proto"


def test_a_users_own_stubs_work_beside_the_library(lockside_server, tmp_path):
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTOS}", f"--python_out={tmp_path}"]
    subprocess.run([*protoc, "lockside/v1/lock.proto"], check=True)
    code = """
        import lockside
        from lockside.v1 import lock_pb2
        with lockside.Client().lock(lock_pb2.AcquireRequest(name="a").name) as lease:
            print(lease.name)
    """
    assert output_of(code, cwd=tmp_path) == ["a"]


def test_the_test_server_ignores_a_real_ones_settings_and_ends_with_its_block(monkeypatch):
    monkeypatch.setenv("LOCKSIDE_AUTH_FILE", "missing")
    with lockside.testing.server() as address, lockside.Client(address) as client:
        assert client.list() == []
    with pytest.raises(lockside.Unavailable), lockside.Client(address) as client:
        client.list(wait=0)


def test_the_test_server_says_why_it_does_not_start(monkeypatch):
    with pytest.raises(lockside.Unavailable, match="--nope"), lockside.testing.server("--nope"):
        pass
    monkeypatch.setenv("LOCKSIDE_BIN", os.devnull)
    with pytest.raises(lockside.Invalid, match="LOCKSIDE_BIN"), lockside.testing.server():
        pass
