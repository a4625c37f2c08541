"""The one thread of a process that does all clients' I/O, and what becomes of it in a fork.

Callers, blocking or not, only post work to it and wait. So a busy or closed event loop delays no
renewal, and no cancellation can interrupt the protocol halfway.
"""

import asyncio
import atexit
import contextlib
import contextvars
import logging
import os
import selectors
import socket
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from lockside._clock import now

T = TypeVar("T")

log = logging.getLogger("lockside")

_EXIT_PATIENCE = 1.0


class _Loop(asyncio.SelectorEventLoop):
    def time(self) -> float:
        return now()

    async def getaddrinfo(self, host: Any, port: Any, **hints: Any) -> Any:
        """The usual executor refuses work once the main thread has ended, though others go on."""
        found = self.create_future()

        def look_up() -> None:
            outcome: object
            try:
                outcome = socket.getaddrinfo(host, port, **hints)
            except Exception as error:
                outcome = error
            self.call_soon_threadsafe(lambda: None if found.done() else found.set_result(outcome))

        threading.Thread(target=look_up, name="lockside-dns", daemon=True).start()
        if isinstance(outcome := await found, Exception):
            raise outcome
        return outcome


class Runtime:
    def __init__(self) -> None:
        self._pid = os.getpid()
        # Not epoll or kqueue, whose state in the kernel a forked child would share.
        self._selector = getattr(selectors, "PollSelector", selectors.SelectSelector)()
        self.loop = _Loop(self._selector)
        # Keeps the first caller's context variables out of tasks that outlive its call.
        self._context = contextvars.Context()
        # Like the other collections here, this has an entry or two for each open call.
        self._inbox: deque[Callable[[], object]] = deque()
        self._is_woken = False
        self._resolved: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._callbacks: deque[Callable[[], object]] = deque()
        self._runs_callbacks = False
        self.chores: set[object] = set()
        """Releases and cancellations that are worth a moment's wait before the process exits."""
        self._thread = threading.Thread(target=self._run, name="lockside", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        # This frame is never unwound, not even in a forked child, so nothing that `self` refers
        # to is finalised there and writes to the parent's connections.
        self.loop.run_forever()

    def is_ours(self) -> bool:
        """False in a forked child, even if the fork ran no hooks, as in uWSGI."""
        return self._pid == os.getpid()

    def is_current_thread(self) -> bool:
        return threading.get_ident() == self._thread.ident

    def post(self, work: Callable[[], object]) -> None:
        """From any thread. It takes no lock, so finalisers and signal handlers may call it."""
        if not self.is_ours():
            return
        self._inbox.append(work)
        if not self._is_woken:
            try:
                self._is_woken = True
                self.loop.call_soon_threadsafe(self._drain, context=self._context)
            except BaseException:
                # A KeyboardInterrupt between those two lines would stall the inbox for good.
                self.loop.call_soon_threadsafe(self._drain, context=self._context)
                raise

    def _drain(self) -> None:
        self._is_woken = False  # First, so that work posted from now on wakes the loop again.
        for _ in range(len(self._inbox)):
            _run_logged(self._inbox.popleft())

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def resolve(self, future: asyncio.Future[None]) -> None:
        """Completes a future of another loop. Those that are ready together wake it once."""
        if not self._resolved:
            self.loop.call_soon(self._wake_loops)
        self._resolved.setdefault(future.get_loop(), []).append(future)

    def _wake_loops(self) -> None:
        resolved, self._resolved = self._resolved, {}
        for loop, futures in resolved.items():
            with contextlib.suppress(RuntimeError):  # It has been closed.
                loop.call_soon_threadsafe(_complete, futures)

    def call_back(self, callback: Callable[[], object]) -> None:
        """Runs a user's code on a second thread, which lasts only while there is such work."""
        self._callbacks.append(callback)
        self._start_callbacks()

    def _start_callbacks(self) -> None:
        if self._callbacks and not self._runs_callbacks:
            self._runs_callbacks = True
            thread = threading.Thread(target=self._run_callbacks, name="lockside-lost", daemon=True)
            try:
                thread.start()
            except RuntimeError:  # No thread is to be had, and a loss must still be told.
                self._run_callbacks()

    def _run_callbacks(self) -> None:
        try:
            while self._callbacks:
                _run_logged(self._callbacks.popleft())
        finally:
            self.post(self._end_callbacks)

    def _end_callbacks(self) -> None:
        self._runs_callbacks = False
        self._start_callbacks()

    def finish_chores(self) -> None:
        finished, until = threading.Event(), now() + _EXIT_PATIENCE

        def look() -> None:
            if self.chores and now() < until:
                self.loop.call_later(0.005, look)
            else:
                finished.set()

        self.post(look)
        finished.wait(_EXIT_PATIENCE)

    def disown(self) -> None:
        """Lets go of the parent's sockets in a child, so that they close when the parent dies."""
        self._pid = 0  # A descendant may get the parent's pid again.
        null = os.open(os.devnull, os.O_RDWR)
        for key in list(self._selector.get_map().values()):
            # The numbers stay taken, since the parent's socket objects here still have them.
            os.dup2(null, key.fd, inheritable=False)
        os.close(null)


def _complete(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)


def _run_logged(work: Callable[[], object]) -> None:
    try:
        work()
    except Exception:
        log.exception("lockside: a callback failed")


_current: Runtime | None = None
_starting = threading.RLock()


def with_runtime(start: Callable[[Runtime], T]) -> T:
    """Calls `start` with this process's runtime, one caller at a time."""
    global _current
    with _starting:
        if _current is None or not _current.is_ours():
            _current = Runtime()
        return start(_current)


def _after_fork() -> None:
    global _current, _starting
    inherited, _current, _starting = _current, None, threading.RLock()
    if inherited:
        inherited.disown()


@atexit.register
def _before_exit() -> None:
    if _current and _current.is_ours():
        _current.finish_chores()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
