import math
import pickle
import sys
from datetime import timedelta

import pytest

import lockside

BAD_TERMS = [
    ({"name": ""}, "name"),
    ({"name": b"a"}, "name must be a str"),
    ({"name": "\udc80"}, "not valid Unicode"),
    ({"wait": -1}, "wait"),
    ({"wait": math.nan}, "wait"),
    ({"wait": True}, "wait"),
    ({"wait": "30"}, "wait"),
    ({"ttl": 0}, "ttl"),
    ({"ttl": math.inf}, "ttl"),
    ({"max_holders": 0}, "max_holders"),
    ({"max_holders": 2**40}, "max_holders"),
    ({"max_holders": 2, "shared": True}, "not both"),
    ({"labels": {"port": 80}}, "'port' must be a str"),
    ({"labels": ["a"]}, "labels"),
    ({"labels": {str(n): "x" * 10_000 for n in range(500)}}, "far too long"),
    ({"parent": "a"}, "parent"),
    ({"max_hold": -1}, "max_hold"),
    ({"max_hold": 0}, "max_hold"),
    ({"release_on_exit": True}, "unix:PATH"),
]


def test_bad_terms_are_named_and_disturb_no_lease(client):
    with client.lock("other"):
        for terms, message in BAD_TERMS:
            with pytest.raises(lockside.Invalid, match=message):
                client.acquire(**{"name": "a", **terms})
        with pytest.raises(TypeError, match="timeout"):
            client.acquire("a", timeout=3)
        with pytest.raises(lockside.Invalid, match="list of names"), client.lock_all("abc"):
            pass
        with pytest.raises(lockside.Invalid, match="one leader"):
            client.campaign("a", "me", shared=True)
        assert [lock.name for lock in client.list()] == ["other"]


def test_endless_waits_do_not_overflow(client):
    for wait in (None, math.inf, sys.maxsize, 10**400, timedelta.max):
        with client.lock("a", wait=wait) as lease, client.lock_all(["b"], wait=wait):
            assert client.inspect("a", wait=wait).holders[0].token == lease.token


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"address": "localhost"}, "HOST:PORT"),
        ({"address": ""}, "HOST:PORT"),
        ({"address": "http://localhost:7470"}, "HOST:PORT"),
        ({"address": "localhost:70000"}, "HOST:PORT"),
        ({"address": "unix:"}, "unix:PATH"),
        ({"token": "a\nb"}, "one line"),
        ({"token": "a", "token_file": "b"}, "not both"),
        ({"token_file": "missing"}, "missing"),
        ({"server_ca": __file__}, "CA"),
        ({"client_cert": __file__}, "together"),
        ({"tls": False, "server_ca": __file__}, "tls=False"),
    ],
)
def test_bad_settings_are_refused_at_once(settings, message):
    with pytest.raises(lockside.Invalid, match=message):
        lockside.Client(**settings)


def test_arguments_win_over_variables(lockside_server, nowhere, monkeypatch):
    monkeypatch.setenv("LOCKSIDE_SERVER", nowhere)
    monkeypatch.setenv("LOCKSIDE_TLS", "true")
    monkeypatch.setenv("LOCKSIDE_TOKEN_FILE", "missing")
    with lockside.Client(lockside_server, tls=False, token="") as client:
        assert client.list() == []


def test_errors_survive_pickling(client):
    with client.lock("a", owner="me"), pytest.raises(lockside.LockHeld) as held:
        client.acquire("a", wait=0.1)
    assert pickle.loads(pickle.dumps(held.value)).holder.owner == "me"
    copy = pickle.loads(pickle.dumps(lockside.Unavailable("paused", "RECOVERING", 1)))
    assert (str(copy), copy.reason, copy.retry_after) == ("paused", "RECOVERING", 1)
