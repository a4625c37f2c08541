"""Time: the clock of all deadlines, and spans of it as users and protobuf give them."""

import functools
import math
import sys
import time
from collections.abc import Callable
from datetime import timedelta

from google.protobuf.duration_pb2 import Duration

from lockside._errors import Invalid

Seconds = float | timedelta

# A wait this long is endless, and still fits every timer and message.
CENTURY = 100 * 365 * 86_400

# A lease runs out while the machine sleeps, which time.monotonic does not count on these two.
now: Callable[[], float]
if sys.platform == "linux":
    now = functools.partial(time.clock_gettime, time.CLOCK_BOOTTIME)
elif sys.platform == "darwin":
    now = functools.partial(time.clock_gettime, time.CLOCK_MONOTONIC)
else:
    now = time.monotonic


def seconds(what: str, span: Seconds | None) -> float:
    """Checks a user's span. None, and anything from a century up, is infinity."""
    if span is None:
        return math.inf
    number = span.total_seconds() if isinstance(span, timedelta) else span
    if isinstance(number, bool) or not isinstance(number, int | float) or not number >= 0:
        raise Invalid(f"{what} must be 0 or more seconds, as a number or timedelta, not {span!r}")
    return math.inf if number >= CENTURY else number


def write_duration(field: Duration, span: float) -> None:
    field.seconds, field.nanos = divmod(round(min(span, CENTURY) * 1e9), 1_000_000_000)


def read_duration(field: Duration) -> float:
    return field.seconds + field.nanos / 1e9
