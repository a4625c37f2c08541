"""Real threads, and waiting for one, also where gevent or eventlet have patched the usual means.

A green thread runs only when the others yield, so it cannot be trusted with renewals. Whether the
process is patched is asked at each call, as gunicorn patches its workers after it has loaded the
application.
"""

import _thread
import contextlib
import functools
import importlib
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, Literal, Protocol

from lockside._gil import socket_pair

Patcher = Literal["gevent", "eventlet"]

# gevent takes a wait with no timer and no socket for a deadlock.
_LONGEST_GEVENT_WAIT = 60.0
_PATCHED_MODULES = ("socket", "threading", "thread", "time")


def patcher() -> Patcher | None:
    """Which library has monkey-patched this process."""
    gevent, eventlet = sys.modules.get("gevent.monkey"), sys.modules.get("eventlet.patcher")
    if gevent and any(map(gevent.is_module_patched, _PATCHED_MODULES)):
        return "gevent"
    if eventlet and any(map(eventlet.is_monkey_patched, _PATCHED_MODULES)):
        return "eventlet"
    return None


def _original(module: Any, name: str) -> Any:
    if gevent := sys.modules.get("gevent.monkey"):
        return gevent.get_original(module.__name__, name)
    return getattr(module, name)


def _unpatched(module: Any, name: str) -> Any:
    if patcher() == "eventlet":
        module = sys.modules["eventlet.patcher"].original(module.__name__)
    return _original(module, name)


# Looked up once, and so on a thread that may import.
thread_id: Callable[[], int] = _unpatched(_thread, "get_ident")
sleep_thread: Callable[[float], None] = _unpatched(time, "sleep")
_start_new_thread = _unpatched(_thread, "start_new_thread")


def start_thread(name: str, run: Callable[[], object]) -> None:
    """Starts a thread of the operating system's, which does not keep the process alive."""
    if patcher():
        _start_new_thread(run, ())
    else:
        threading.Thread(target=run, name=name, daemon=True).start()


def start_green(library: Patcher, run: Callable[[], object]) -> None:
    importlib.import_module(library).spawn(run)


def sleep_green(library: Patcher, span: float) -> None:
    importlib.import_module(library).sleep(span)


class Signal(Protocol):
    """One wait of a caller, which the runtime thread ends. Other green threads run meanwhile."""

    def set(self) -> None: ...

    def wait(self, timeout: float | None) -> bool:
        """Whether it is set. It may give up before the timeout."""

    def close(self) -> None: ...


class _ThreadSignal:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lock.acquire()

    def set(self) -> None:
        self._lock.release()

    def wait(self, timeout: float | None) -> bool:
        return self._lock.acquire(timeout=-1 if timeout is None else timeout)

    def close(self) -> None:
        pass


class _GeventSignal:
    def __init__(self) -> None:
        self._loop = importlib.import_module("gevent").get_hub().loop
        self._event = importlib.import_module("gevent.event").Event()

    def set(self) -> None:
        self._loop.run_callback_threadsafe(self._event.set)

    def wait(self, timeout: float | None) -> bool:
        return bool(self._event.wait(_LONGEST_GEVENT_WAIT if timeout is None else timeout))

    def close(self) -> None:
        pass


class _EventletSignal:
    """Only a socket can wake eventlet from another thread."""

    def __init__(self, post: Callable[[Callable[[], object]], None]) -> None:
        self._reader, self._writer = socket_pair()
        # On the thread that writes, or the number could be reused between its look and its write.
        self._close_writer = functools.partial(post, self._writer.close)

    def set(self) -> None:
        with contextlib.suppress(OSError):  # The caller has gone.
            self._writer.send(b"!")

    def wait(self, timeout: float | None) -> bool:
        hubs = importlib.import_module("eventlet.hubs")
        try:
            hubs.trampoline(self._reader.fileno(), read=True, timeout=timeout, timeout_exc=_Lapse)
        except _Lapse:
            return False
        return True

    def close(self) -> None:
        self._reader.close()
        self._close_writer()


class _Lapse(Exception):
    """Is not eventlet's Timeout, which may be the caller's own."""


def new_signal(post: Callable[[Callable[[], object]], None]) -> Signal:
    match patcher():
        case "gevent":
            return _GeventSignal()
        case "eventlet":
            return _EventletSignal(post)
        case None:
            return _ThreadSignal()
