"""Cancels an `async with` block when its lease is lost, and nothing but that block."""

import asyncio
import gc
import inspect
from types import AsyncGeneratorType, CoroutineType, FrameType
from typing import Any

# Functions that enter a block on their caller's behalf.
_ENTERING = ("__aenter__", "enter_async_context")
_LOOK_INTERVAL = 0.01
_LONGEST_CHAIN = 1000


class Interruption:
    """Works as asyncio.timeout does, but for a block in an async generator.

    While that generator rests at a `yield`, its task runs the reader's code, where a cancel would
    never reach the block to become LeaseLost. So the cancel waits until the generator awaits.
    """

    def __init__(self, task: asyncio.Task[Any], entering: FrameType | None) -> None:
        self._task: asyncio.Task[Any] | None = task
        self._earlier_cancels = task.cancelling()
        self._generator = _owning_generator(entering)
        self._has_cancelled = False

    def strike(self) -> None:
        task = self._task
        if task is None or task.done() or self._has_cancelled:
            return
        if self._generator is None or _is_awaiting_in(task, self._generator):
            self._has_cancelled = task.cancel()
        else:
            task.get_loop().call_later(_LOOK_INTERVAL, self.strike)

    def end(self) -> bool:
        """At the block's end: whether this has cancelled the task, and nobody else has."""
        task, self._task, self._generator = self._task, None, None
        return task is not None and self._has_cancelled and task.uncancel() <= self._earlier_cancels


def _owning_generator(frame: FrameType | None) -> FrameType | None:
    """The async generator that has the block, unless it is the body of a context manager."""
    while frame is not None:
        caller = frame.f_back
        if frame.f_code.co_flags & inspect.CO_ASYNC_GENERATOR:
            if caller is None or caller.f_code.co_name not in _ENTERING:
                return frame
        elif frame.f_code.co_name not in _ENTERING:
            return None
        frame = caller
    return None


def _is_awaiting_in(task: asyncio.Task[Any], frame: FrameType) -> bool:
    link: object = task.get_coro()
    for _ in range(_LONGEST_CHAIN):
        if isinstance(link, CoroutineType):
            link = link.cr_await
        elif isinstance(link, AsyncGeneratorType):
            if link.ag_frame is frame:
                return True
            link = link.ag_await
        elif type(link).__name__ in ("async_generator_asend", "anext_awaitable"):
            # What `async for` and anext() await has no attribute that leads to its generator.
            link = gc.get_referents(link)[0]
        else:
            return False
    return False
