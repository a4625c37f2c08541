"""Work that a decorated function leaves for after its return, when the lock would be gone."""

import asyncio
import concurrent.futures
import contextlib
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from lockside._base import BaseLease

_GENERATOR = "a generator runs after its call has returned; use lock() inside it"
_MANAGER = "a context manager runs after its call has returned; use lock() inside it"
_AWAITABLE = "what the function returns is awaited after its call has returned; await it inside"
NEEDS_AIO = "an async function needs lockside.aio.Client().locked"

_MANAGERS = (contextlib.AbstractContextManager, contextlib.AbstractAsyncContextManager)


def _is_generator_function(function: object) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def refuse_generator(function: Callable[..., Any]) -> None:
    """One under another decorator shows only in its result: that decorator may run it whole."""
    if _is_generator_function(function):
        raise TypeError(_GENERATOR)


def cover(function: Callable[..., Any], result: object, lease: BaseLease, is_async: bool) -> None:
    """Keeps the lock for a result that is still running, and refuses one that has yet to run."""
    if isinstance(result, concurrent.futures.Future | asyncio.Future):
        if not result.done():
            lease._outlives_block = True
            result.add_done_callback(lambda _: lease._release_in_background())
    elif inspect.isawaitable(result) and (inspect.iscoroutine(result) or _hides_async(function)):
        if inspect.iscoroutine(result):
            result.close()
        raise TypeError(_AWAITABLE if is_async else NEEDS_AIO)
    elif inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise TypeError(_GENERATOR)
    elif isinstance(result, _MANAGERS):
        if _is_made_by_contextlib(result) or _hides_generator(function):
            raise TypeError(_MANAGER)
    elif isinstance(result, Iterator | AsyncIterator) and _hides_generator(function):
        raise TypeError(_GENERATOR)


def _is_made_by_contextlib(manager: object) -> bool:
    body = getattr(manager, "gen", None)
    return inspect.isgenerator(body) or inspect.isasyncgen(body)


def _hides_generator(function: Callable[..., Any]) -> bool:
    return _is_generator_function(inspect.unwrap(function, stop=_is_generator_function))


def _hides_async(function: Callable[..., Any]) -> bool:
    is_async = inspect.iscoroutinefunction
    return not is_async(function) and is_async(inspect.unwrap(function, stop=is_async))
