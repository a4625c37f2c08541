import os
import pickle
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import cloudpickle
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


def test_the_test_server_is_found_among_the_interpreters_scripts(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    (tmp_path / "bin/lockside").symlink_to(os.environ["LOCKSIDE_BIN"])
    tools = tmp_path / "tools"
    tools.mkdir()
    (tools / "redis-server").symlink_to(shutil.which("redis-server"))
    packages = [Path(lockside.__file__).parents[1], sysconfig.get_path("purelib")]
    code = """if True:
        import lockside.testing
        with lockside.testing.server() as address:
            print(lockside.Client(address).list())
    """
    environment = {"PATH": str(tools), "PYTHONPATH": os.pathsep.join(map(str, packages))}
    command = [tmp_path / "bin/python", "-c", code]
    assert subprocess.check_output(command, env=environment, text=True) == "[]\n"


def test_a_used_client_is_pickled_with_its_settings(certificate, monkeypatch, nowhere):
    cert, key = certificate
    with lockside.testing.server("--tls-cert", cert, "--tls-key", key) as address:
        monkeypatch.setenv("LOCKSIDE_SERVER", address)
        with lockside.Client(server_ca=cert) as client, client.lock("a") as lease:
            monkeypatch.setenv("LOCKSIDE_SERVER", nowhere)
            with pickle.loads(pickle.dumps(client)) as copy:
                assert copy.inspect("a").holders[0].token == lease.token
            with pytest.raises(TypeError, match="detach"):
                pickle.dumps(lease)


def test_a_decorated_function_can_be_sent_to_a_worker(client):
    ship = client.locked("order/{number}")(lambda number: lockside.current_lease().name)
    assert ship(1) == "order/1"
    assert pickle.loads(cloudpickle.dumps(ship))(2) == "order/2"
