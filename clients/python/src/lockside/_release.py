"""Giving locks back: those that were held, and those that nobody is left to take."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable

from lockside._clock import now
from lockside._connection import failure_error
from lockside._engine import Engine, Operation, backoff
from lockside._errors import Cancelled, Error, is_passing
from lockside._hold import Hold
from lockside._proto.lock_pb2 import AcquireRequest
from lockside._proto.pipeline_pb2 import PipelineCall, PipelineReply

# How long a caller waits for a release. After that it goes on in the background.
_CALLER_PATIENCE = 2.0
# Outlasts a Sentinel's failover. What is not cleaned up by then is left to run out.
CHORE_PATIENCE = 60.0


class _Chore(ABC):
    """A call without a caller, repeated through an outage."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._until = now() + CHORE_PATIENCE
        self._failures = 0

    @abstractmethod
    def fill(self, call: PipelineCall) -> None: ...

    @abstractmethod
    def conclude(self, reply: PipelineReply | None, sent_at: float) -> None: ...

    def start(self) -> None:
        self._engine.begin_chore(self)
        self._engine.pipeline.send(self)

    def answer(self, reply: PipelineReply, sent_at: float) -> None:
        if reply.HasField("failure"):
            self.broke(failure_error(reply.failure), was_sent=True)
        else:
            self.conclude(reply, sent_at)
            self._engine.end_chore(self)

    def broke(self, error: Error, was_sent: bool) -> None:
        if is_passing(error) and now() < self._until:
            self._engine.loop.call_later(backoff(self._failures), self.start)
            self._failures += 1
        else:
            self.conclude(None, now())
            self._engine.end_chore(self)


class GiveBack(_Chore):
    """Releases one lease."""

    def __init__(
        self, engine: Engine, hold: Hold, then: Callable[[], object] | None = None
    ) -> None:
        super().__init__(engine)
        self._hold = hold
        self._then = then

    def start(self) -> None:
        self._hold.end("it has been released")
        self._engine.renewer.remove(self._hold)
        super().start()

    def fill(self, call: PipelineCall) -> None:
        call.release.lease_id = self._hold.id
        if not self._hold.is_released:
            # No caller got it, so no job ran that its min_hold should keep from running again.
            call.release.waive_min_hold = True

    def conclude(self, reply: PipelineReply | None, sent_at: float) -> None:
        hold = self._hold
        # A repeat cannot tell a lost lease from its own earlier success. Nor can a release that
        # may have reached the server after the deadline, when the work had already ended.
        is_telling = hold.has_lasted and self._failures == 0 and now() < hold.deadline
        if is_telling and reply is not None and not reply.release.released:
            hold.has_lasted, hold.why_ended = False, "it had ended on the server"
        if self._then:
            self._then()


class Sweep(_Chore):
    """Finds the grant, if any, of an acquire whose answer was lost, and releases it."""

    def __init__(self, engine: Engine, request: AcquireRequest) -> None:
        super().__init__(engine)
        self._request = request

    def fill(self, call: PipelineCall) -> None:
        call.acquire.CopyFrom(self._request)
        # If there was no grant this makes one, which must not keep the lock taken.
        call.acquire.ClearField("min_hold")

    def conclude(self, reply: PipelineReply | None, sent_at: float) -> None:
        if reply is not None:
            GiveBack(self._engine, Hold(self._engine.runtime, reply.acquire.lease, sent_at)).start()


class Release(Operation[None]):
    """Releases leases that have been given up. It never fails: at worst they run out."""

    def __init__(self, engine: Engine, holds: list[Hold]) -> None:
        super().__init__(engine)
        self._holds = holds
        self._left = len(holds)

    def begin(self) -> None:
        # Neither an abandoning caller nor a closing client has anything to stop here.
        self.start()
        if self.engine.is_closed:
            self.engine.retire()  # The release has connected again.

    def start(self) -> None:
        self.limit(now() + _CALLER_PATIENCE, lambda: self.succeed(None))
        for hold in self._holds:
            GiveBack(self.engine, hold, self._count).start()

    def _count(self) -> None:
        self._left -= 1
        if self._left == 0:
            self.succeed(None)


class Close(Operation[None]):
    """Cancels a client's calls, reports its leases lost and disconnects."""

    def begin(self) -> None:
        self.start()

    def start(self) -> None:
        engine = self.engine
        engine.is_closed = True
        for operation in list(engine.operations):
            operation.interrupt(Cancelled("the client was closed"))
        for hold in list(engine.renewer.holds.values()):
            # Not released: its work may not have stopped yet.
            hold.end("its client was closed")
            engine.renewer.remove(hold)
        engine.runtime.spawn(self._linger())

    async def _linger(self) -> None:
        until = now() + _CALLER_PATIENCE
        while self.engine.chores and now() < until:  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        self.engine.retire()
        self.succeed(None)
