"""Runs a user's code, callbacks and log handlers, where it cannot hold up a renewal."""

import functools
import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence

from lockside._threads import Patcher, patcher, sleep_green, start_green, thread_id

Errand = Callable[[], object]

log = logging.getLogger("lockside")

_COURIER_INTERVAL = 0.05


def run_logged(work: Errand) -> None:
    try:
        work()
    except Exception:
        log.exception("lockside: a callback failed")


class Errands:
    """Runs them in order, on a thread that lasts only while there are any."""

    def __init__(self, name: str, post: Callable[[Errand], None]) -> None:
        self._name = name
        self._post = post
        # At most a few for each lease.
        self.queue: deque[Errand] = deque()
        self.is_running = False

    def add(self, errand: Errand) -> None:
        """From the runtime thread. In a patched process the Courier takes it from here."""
        self.queue.append(errand)
        self._start()

    def _start(self) -> None:
        if self.queue and not self.is_running and not patcher():
            self.is_running = True
            try:
                threading.Thread(target=self._run, name=self._name, daemon=True).start()
            except RuntimeError:  # No thread is to be had, and a loss must still be told.
                self._run()

    def _run(self) -> None:
        try:
            while self.queue:
                run_logged(self.queue.popleft())
        finally:
            self._post(self._end)

    def _end(self) -> None:
        self.is_running = False
        self._start()


class Courier:
    """Gives each errand a green thread: patched locks and sockets are unsafe on a real one.

    It polls, and only while errands may come, so that it keeps no hub from running out of work.
    """

    def __init__(self, sources: Sequence[Errands], is_needed: Callable[[], bool]) -> None:
        self._sources = sources
        self._is_needed = is_needed
        # Each real thread has a hub of its own, and any of them may stop running.
        self._threads: set[int] = set()

    def summon(self) -> None:
        """From a caller, whenever it has given the runtime work."""
        if (library := patcher()) and thread_id() not in self._threads:
            self._threads.add(thread_id())
            start_green(library, lambda: self._run(library))

    def _run(self, library: Patcher) -> None:
        try:
            is_needed = True
            while is_needed:
                sleep_green(library, _COURIER_INTERVAL)
                is_needed = self._is_needed()  # First: the last errand is queued before this ends.
                for source in self._sources:
                    self._deliver(library, source.queue)
        finally:
            self._threads.discard(thread_id())

    def _deliver(self, library: Patcher, queue: deque[Errand]) -> None:
        for _ in range(len(queue)):
            try:
                errand = queue.popleft()
            except IndexError:  # Another thread's courier was quicker.
                return
            start_green(library, functools.partial(run_logged, errand))
