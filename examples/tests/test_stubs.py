"""Stubs that users generate themselves, on both kinds of listener."""

import sys
import tempfile

import lockside
import lockside.testing
import pytest

from harness import EXAMPLES, Spawn, eventually, java


@pytest.mark.parametrize("transport", ["tcp", "unix"])
@pytest.mark.parametrize("language", ["python", "java"])
def test_own_stubs_take_a_lock(spawn: Spawn, language: str, transport: str) -> None:
    if language == "python":
        program = [sys.executable, str(EXAMPLES / "stubs/python/own_stubs.py")]
    else:
        program = java("OwnStubs", project="stubs/java")
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--listen", f"unix:{folder}/lockside.sock"] if transport == "unix" else []
        with lockside.testing.server(*flags) as address, lockside.Client(address) as client:
            with client.lock("invoice/42") as earlier:
                process = spawn([*program, address])
                eventually(lambda: client.inspect("invoice/42").waiter_count == 1)
            assert int((process.line() or "").removeprefix("locked with token ")) > earlier.token
            assert process.status() == 0
            assert not client.inspect("invoice/42").holders
