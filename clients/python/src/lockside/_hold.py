"""Until when a holder may believe in its lease, by its own clock."""

from collections.abc import Callable

from lockside._clock import now, read_duration
from lockside._errors import LeaseLost
from lockside._proto import lock_pb2 as pb
from lockside._runtime import Runtime


def deadline_of(lease: pb.Lease, sent_at: float) -> float:
    """The deadline of a lease that has just arrived, for a request sent just after `sent_at`."""
    # Over a wait of days, the server's clock can gain seconds on this one.
    answered_at = min(sent_at + read_duration(lease.elapsed), now())
    return answered_at + read_duration(lease.expires_in)


class Hold:
    """A lease's state. Any thread may ask about it or end it; the rest is the runtime thread's."""

    def __init__(self, runtime: Runtime, lease: pb.Lease, sent_at: float) -> None:
        self.runtime = runtime
        self.id = lease.id
        self.name = lease.name
        self.token = lease.fencing_token
        self.deadline = deadline_of(lease, sent_at)
        self.why_ended: str | None = None
        self.is_released = False
        self.has_lasted = False
        # The renewer's: when it next looks at this lease, and whether a renewal is under way.
        self.slot: float | None = None
        self.is_renewing = False
        self._listeners: list[Callable[[], object]] | None = []

    def is_held(self) -> bool:
        # Whoever sees the deadline pass writes that down, so a renewal that races with this
        # revives nothing. No mutex is needed, which a signal handler or a fork could find taken.
        if not self.runtime.is_ours():
            self.end("it belongs to the process that this one was forked from")
        elif now() >= self.deadline:
            self.end("it could not be renewed in time")
        return self.why_ended is None

    def is_lost(self) -> bool:
        return not (self.is_held() or self.has_lasted)

    def end(self, why: str) -> None:
        self.why_ended = self.why_ended or why

    def give_up(self) -> None:
        """Stops believing in it, which must come before the server hears of the release."""
        self.has_lasted = self.is_held() or self.has_lasted
        self.end("it has been released")
        self.is_released = True

    def error(self) -> LeaseLost:
        return LeaseLost(f"the lease on {self.name!r} is not held: {self.why_ended}")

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
        return self._hold.is_held()

    @property
    def remaining(self) -> float:
        """For how many seconds the lease lasts if no renewal gets through."""
        return max(0.0, self._hold.deadline - now()) if self.held else 0.0

    def check(self) -> None:
        """Raises LeaseLost unless the lease is held at this moment."""
        if not self._hold.is_held():
            raise self._hold.error()

    def __repr__(self) -> str:
        return f"<Lease {self.name!r} token={self.token} held={self.held}>"
