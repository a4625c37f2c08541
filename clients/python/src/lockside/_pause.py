"""Asks the main thread to stand still between two of its steps, while renewals catch up.

TLS and reconnecting let go of the GIL many times, whatever the socket does, and work that keeps
the GIL would take it for a whole step each time. CPython can run a call on the main thread as it
runs a signal's handler. It has no such means for other threads, which must call `Lease.check`.
"""

import ctypes
import sys
from collections.abc import Callable


class Pause:
    """Must outlive its request, which holds no reference to it."""

    def __init__(self, wait: Callable[[], None]) -> None:
        self._wait = wait
        self._is_requested = False
        self._add_call: Callable[[object, object], int] | None = None
        if sys.implementation.name == "cpython":
            # Not a ctypes callback, which would swallow a KeyboardInterrupt.
            self._call = ctypes.cast(ctypes.pythonapi.PyObject_IsTrue, ctypes.c_void_p)
            signature = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object)
            self._add_call = signature(("Py_AddPendingCall", ctypes.pythonapi))

    def request(self) -> None:
        if self._add_call and not self._is_requested:
            self._is_requested = True
            if self._add_call(self._call, self) != 0:  # The interpreter's queue is full.
                self._is_requested = False

    def __bool__(self) -> bool:
        """The call itself. False is its 0 for success, and an exception its -1."""
        self._is_requested = False
        self._wait()
        return False
