"""Until when a holder may believe in its lease, by its own clock."""

import math
from collections.abc import Callable

from lockside._clock import now, read_duration
from lockside._errands import log
from lockside._errors import LeaseLost
from lockside._proto import lock_pb2 as pb
from lockside._runtime import Runtime

ENDED_ON_SERVER = "it was revoked, or has ended on the server"
_MAX_HOLD = "its max_hold has passed"
# The server's limit and this process's estimate of it differ by a message's time on its way.
_MAX_HOLD_DOUBT = 0.25


def answered_at(lease: pb.Lease, sent_at: float) -> float:
    """At the earliest when the server sent a lease, for a request sent just after `sent_at`."""
    # Over a wait of days, the server's clock can gain seconds on this one.
    return min(sent_at + read_duration(lease.elapsed), now())


class Hold:
    """A lease's state. Any thread may ask about it or end it; the rest is the runtime thread's."""

    # A class's defaults, since the hot path makes one for each lock.
    why_ended: str | None = None
    is_released = False
    has_lasted = False
    # Whether its holder can still tell when the work has stopped.
    is_attended = True
    # When its max_hold passes.
    limit = math.inf
    # Whether the last renewal gained nothing.
    is_stuck = False
    # The renewer's: when a renewal is due, when it next looks, and whether one is under way.
    renew_at = math.inf
    slot: float | None = None
    is_renewing = False
    had_last_look = False

    def __init__(
        self, runtime: Runtime, lease: pb.Lease, sent_at: float, request: pb.AcquireRequest | None
    ) -> None:
        """An adopted lease has no `request`."""
        self.runtime = runtime
        self.request = request
        self.id = lease.id
        self.name = lease.name
        self.token = lease.fencing_token
        # The longest that has been confirmed, which is all that is known of a default ttl.
        self.span = read_duration(lease.expires_in)
        granted_at = answered_at(lease, sent_at)
        self.deadline = granted_at + self.span
        if request is not None and request.HasField("max_hold"):
            self.limit = granted_at + read_duration(request.max_hold)
        self._listeners: list[Callable[[], object]] | None = []
        self._unlogged = [True]

    def confirm(self, lease: pb.Lease, sent_at: float) -> float:
        """Takes in a renewal, and says by how much it has moved the deadline.

        The old deadline may have passed while this thread could not run. If nobody has seen that,
        the lease stands: the server never revives one, so it has been held throughout.
        """
        span = read_duration(lease.expires_in)
        gain = max(0.0, answered_at(lease, sent_at) + span - self.deadline)
        self.deadline += gain
        self.span = max(self.span, span)
        return gain

    def is_held(self) -> bool:
        # Whoever sees the deadline pass writes that down, so a renewal that races with this
        # revives nothing. No mutex is needed, which a signal handler or a fork could find taken.
        if not self.runtime.is_ours():
            self.end("it belongs to the process that this one was forked from")
        elif self.why_ended is None and now() >= self.deadline:
            self.end(self._why_lapsed())
        return self.why_ended is None

    def _why_lapsed(self) -> str:
        if self._is_at_limit(self.deadline):
            return _MAX_HOLD
        if self.is_stuck and (self.request is None or self.limit != math.inf):
            return "the server would renew it no further, as happens at its max_hold"
        return "it could not be renewed in time"

    def _is_at_limit(self, moment: float) -> bool:
        return moment >= self.limit - min(_MAX_HOLD_DOUBT, self.span / 2)

    def is_overdue(self) -> bool:
        return self.why_ended is None and now() >= self.renew_at

    def let_catch_up(self) -> None:
        if self.is_overdue():
            self.runtime.let_catch_up([self])

    def is_lost(self) -> bool:
        return not (self.is_held() or self.has_lasted)

    def is_stopping(self) -> bool:
        """Whether others should be kept out although it is lost, as its work may still run."""
        is_wanted = self.is_attended and not self.is_released
        return is_wanted and self.why_ended not in (None, _MAX_HOLD) and now() < self.limit

    def end(self, why: str) -> None:
        self.why_ended = self.why_ended or why

    def end_on_server(self) -> None:
        self.end(_MAX_HOLD if self._is_at_limit(now()) else ENDED_ON_SERVER)

    def give_up(self, why: str = "it has been released") -> None:
        """Stops believing in it, which must come before the server hears of the release."""
        self.has_lasted = self.is_held() or self.has_lasted
        self.end(why)
        self.is_released = True

    def error(self) -> LeaseLost:
        return LeaseLost(f"the lease on {self.name!r} is not held: {self.why_ended}")

    def keep_quiet(self) -> bool:
        """Sees to it that no loss is logged from now on. True for the first caller only."""
        try:
            return self._unlogged.pop()  # Atomic.
        except IndexError:
            return False

    def log_loss(self) -> None:
        if self.keep_quiet():
            message = "lockside: lost the lock %r (token %d): %s"
            log.warning(message, self.name, self.token, self.why_ended)

    def listen(self, listener: Callable[[], object]) -> None:
        """Calls `listener` once the lease is lost or released."""
        if self._listeners is None:
            listener()
        else:
            self._listeners.append(listener)

    def stop_listening(self, listener: Callable[[], object]) -> None:
        if self._listeners and listener in self._listeners:
            self._listeners.remove(listener)

    def announce_end(self) -> None:
        listeners, self._listeners = self._listeners, None
        if listeners is not None and self._unlogged and not self.has_lasted:
            self.runtime.log_later(self.log_loss)
        for listener in listeners or ():
            listener()


class LeaseBase:
    """What the blocking and the asyncio lease have in common."""

    _hold: Hold

    @property
    def name(self) -> str:
        """The lock's name."""
        return self._hold.name

    @property
    def token(self) -> int:
        """The fencing token: greater than that of every earlier grant of this lock."""
        return self._hold.token

    @property
    def held(self) -> bool:
        """Reads the clock, so it is right even just after a pause. Once False, it stays False."""
        self._hold.let_catch_up()
        return self._hold.is_held()

    @property
    def remaining(self) -> float:
        """For how many seconds the lease lasts if no renewal gets through."""
        return max(0.0, self._hold.deadline - now()) if self.held else 0.0

    def check(self) -> None:
        """Raises LeaseLost unless the lease is held at this moment."""
        if not self.held:
            raise self._hold.error()

    def __repr__(self) -> str:
        return f"<Lease {self.name!r} token={self.token} held={self._hold.is_held()}>"

    def __reduce__(self) -> str:
        raise TypeError("a lease cannot be pickled or copied: pass on what detach() returns")
