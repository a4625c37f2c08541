"""The suite's end of the protocol in README.md."""

import contextlib
import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .process import Process, environment
from .waiting import LONG_MS, TIMEOUT

Reply = dict[str, Any]

CLIENTS = Path(__file__).resolve().parents[2]
LANGUAGES = ["python", "asyncio", "java", "go", "typescript", "rust"]


def command(language: str) -> list[str]:
    if language == "rust":
        words = [os.environ.get("LOCKSIDE_RUST_DRIVER") or "$LOCKSIDE_RUST_DRIVER"]
    elif language == "asyncio":
        words = [str(CLIENTS / "python/conformance/run"), "aio"]
    else:
        words = [str(CLIENTS / language / "conformance/run")]
    assert os.access(words[0], os.X_OK), f"the {language} driver {words[0]} is missing"
    return words


class Call:
    """A request, and the replies to it."""

    def __init__(self, request: Reply) -> None:
        self.request = request
        self.id: int = request["id"]
        self.replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self.answered = False
        self.answered_at = 0.0

    def reply(self, within: float = TIMEOUT) -> Reply:
        try:
            reply = self.replies.get(timeout=max(within, 0))
        except queue.Empty:
            raise AssertionError(f"no fitting reply in time to {self.request}") from None
        assert reply.get("error") != "other", f"{self.request} got {reply}"
        return reply

    def succeeds(self) -> Reply:
        reply = self.reply()
        assert "error" not in reply, f"{self.request} got {reply}"
        return reply

    def fails(self, *kinds: str, within: float = TIMEOUT) -> Reply:
        reply = self.reply(within)
        assert reply.get("error") in kinds, f"{self.request} got {reply}, not {kinds}"
        assert reply["message"] or reply["error"] == "cancelled", "an error needs a message"
        return reply

    def until(self, condition: Callable[[Reply], object]) -> Reply:
        """Reads a stream up to the first reply that fits."""
        give_up = time.monotonic() + TIMEOUT
        while not condition(reply := self.reply(give_up - time.monotonic())):
            assert "error" not in reply, f"{self.request} got {reply}"
        return reply


class Lease:
    def __init__(self, driver: "Driver", grant: Call) -> None:
        self._driver = driver
        self.id = grant.id
        self.token: int = grant.succeeds()["token"]

    def held(self) -> bool:
        return bool(self._driver.send("check", lease=self.id).succeeds()["held"])

    def loss(self) -> Call:
        return self._driver.send("await_loss", lease=self.id)

    def release(self) -> Call:
        return self._driver.send("release", lease=self.id)

    def detach(self) -> Call:
        return self._driver.send("detach", lease=self.id)


class Driver(Process):
    def __init__(self, language: str, settings: Mapping[str, str]) -> None:
        assert settings["LOCKSIDE_SERVER"], "the default address is not the suite's to use"
        self.child = subprocess.Popen(
            command(language),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment(settings),
        )
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self.greeting = Call({"id": 0, "op": f"the start of the {language} driver"})
        self._calls = {0: self.greeting}
        threading.Thread(target=self._read, daemon=True).start()
        self._log: list[str] = []
        self._log_reader = threading.Thread(target=self._read_log, daemon=True)
        self._log_reader.start()

    def _read_log(self) -> None:
        assert self.child.stderr
        with self.child.stderr as lines:
            for line in lines:
                self._log.append(line.decode(errors="replace"))
                sys.stderr.write(self._log[-1])  # For the report of a case that fails.

    def logged(self, *words: object) -> list[str]:
        """The lines of stderr that have all of these words."""
        return [line for line in list(self._log) if all(str(word) in line for word in words)]

    def _read(self) -> None:
        assert self.child.stdout
        fault = "the driver has exited"
        with self.child.stdout as lines:
            for line in lines:
                try:
                    reply = json.loads(line)
                    call = self._calls[reply.pop("id", 0)]
                except (ValueError, KeyError, AttributeError, TypeError):
                    fault = f"the driver wrote {line!r}"
                    break
                call.answered_at = time.monotonic()
                call.answered = True
                call.replies.put(reply)
        for call in list(self._calls.values()):
            call.replies.put({"error": "other", "message": fault})

    def send(self, op: str, **fields: Any) -> Call:
        """Starts a request. A field that is None is left out."""
        assert self.child.stdin
        given = {key: value for key, value in fields.items() if value is not None}
        with self._lock:
            call = Call({"id": next(self._ids), "op": op, **given})
            self._calls[call.id] = call
            self.child.stdin.write(json.dumps(call.request, ensure_ascii=False).encode() + b"\n")
            self.child.stdin.flush()
        return call

    def acquire(self, name: str, ttl_ms: int | None = LONG_MS, **fields: Any) -> Call:
        return self.send("acquire", name=name, ttl_ms=ttl_ms, **fields)

    def take(self, name: str, **fields: Any) -> Lease:
        return self.lease(self.acquire(name, **fields))

    def lease(self, grant: Call) -> Lease:
        return Lease(self, grant)

    def adopt(self, handle: str) -> Lease:
        return self.lease(self.send("adopt", handle=handle))

    def cancel(self, call: Call) -> None:
        self.send("cancel", call=call.id).succeeds()

    def warm_up(self, name: str) -> None:
        """Connects and loads the code, so that a short lease or wait does not pay for that."""
        self.take(f"{name}/warm-up").release().succeeds()

    @property
    def reusable(self) -> bool:
        calls = self._calls.values()
        return self.alive and all(c.answered for c in calls if c.request.get("cancellable"))

    def threads(self) -> int:
        return len(os.listdir(f"/proc/{self.child.pid}/task"))

    def end_input(self) -> int:
        assert self.child.stdin
        self.child.stdin.close()
        status = self.child.wait(TIMEOUT)
        self._log_reader.join(TIMEOUT)
        return status

    def close(self) -> None:
        self.kill()
        with contextlib.suppress(BrokenPipeError):
            self.end_input()
