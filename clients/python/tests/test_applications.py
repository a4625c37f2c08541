import contextlib
import http.client
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from celery import Celery
from support import APPS, PATIENCE, holders, listener, python, until, waiters


def get(port, path):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    with contextlib.closing(connection):
        connection.request("GET", path)
        response = connection.getresponse()
        assert response.status == 200
        return json.load(response)


@pytest.fixture
def api(lockside_server):
    with listener() as (fd, port):
        uvicorn = ["-m", "uvicorn", "api:app", "--fd", str(fd), "--no-access-log"]
        with python(*uvicorn, cwd=APPS, pass_fds=[fd]):
            yield port


def test_fastapi_holds_200_locks_without_a_thread_for_each(api, client):
    with ThreadPoolExecutor(200) as pool:
        replies = list(pool.map(lambda number: get(api, f"/own/{number}"), range(200)))
    assert [reply["name"] for reply in replies] == [f"own/{number}" for number in range(200)]
    assert max(reply["threads"] for reply in replies) == 2
    until(lambda: client.list() == [])


def test_fastapi_queues_200_requests_on_one_lock_without_a_thread_for_each(api, client):
    with ThreadPoolExecutor(200) as pool:
        with client.lock("same"):
            calls = [pool.submit(get, api, "/same") for _ in range(200)]
            until(lambda: waiters(client, "same") == 200)
        replies = sorted((call.result() for call in calls), key=lambda reply: reply["token"])
    assert [reply["value"] for reply in replies] == list(range(1, 201))
    assert max(reply["threads"] for reply in replies) == 2


@pytest.fixture
def counted(tmp_path, monkeypatch):
    log = tmp_path / "counter"
    log.touch()
    monkeypatch.setenv("COUNTER", str(log))
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]


def check_workers(client, parent, lines, at_least=8):
    assert len(lines) == 40
    assert len({line["pid"] for line in lines} - {parent.pid}) >= at_least
    assert not any(line["holds_parent_lease"] for line in lines)
    assert f"pid {parent.pid}," in holders(client, "parent")[0].owner


@pytest.mark.parametrize("kind", ["sync", "gevent"])
def test_gunicorn_workers_come_and_go_under_their_parents_lease(client, counted, kind):
    with listener() as (fd, port):
        gunicorn = ["-m", "gunicorn", "prefork:wsgi", "--preload", "--bind", f"fd://{fd}"]
        gunicorn += ["--workers", "3", "--max-requests", "5", "--no-control-socket"]
        gunicorn += ["--worker-class", kind]
        with python(*gunicorn, cwd=APPS, pass_fds=[fd]) as parent, ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: get(port, "/"), range(40)))
            # A gevent worker takes more requests while it winds down.
            check_workers(client, parent, counted(), at_least=8 if kind == "sync" else 1)


@pytest.fixture
def broker(tmp_path_factory, monkeypatch):
    path = tmp_path_factory.mktemp("redis") / "s"
    command = ["redis-server", "--port", "0", "--save", "", "--unixsocket", str(path)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as redis:
        try:
            until(path.exists)
            monkeypatch.setenv("BROKER", f"redis+socket://{path}")
            yield f"redis+socket://{path}"
        finally:
            redis.terminate()


def test_celery_workers_come_and_go_under_their_parents_lease(client, counted, broker):
    with Celery(broker=broker) as sender:
        for _ in range(40):
            sender.send_task("count")
    worker = ["-m", "celery", "-A", "prefork:celery", "worker", "--pool", "prefork"]
    worker += ["--concurrency", "3", "--max-tasks-per-child", "5", "--prefetch-multiplier", "0"]
    with python(*worker, "--without-mingle", "--without-gossip", cwd=APPS) as parent:
        until(lambda: len(counted()) >= 40)
        check_workers(client, parent, counted())
