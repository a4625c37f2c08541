"""Renews all of a client's leases over one Heartbeat stream, and notices when one is lost."""

import asyncio
import itertools
import math
from collections import deque

from lockside._clock import now
from lockside._connection import Connection
from lockside._errors import Error
from lockside._hold import Hold, deadline_of
from lockside._proto.lock_pb2 import HeartbeatRequest, HeartbeatResponse
from lockside._runtime import Runtime

# The first renewal comes this early too, as only then does the server report a loss unasked.
_RETRY_INTERVAL = 0.1
# Leases that are due this close together share a timer and a request.
_SLOT = 0.01
_LEASES_PER_MESSAGE = 1000


class Renewer:
    """Each lease is in one slot: that of its next renewal or, during one, of its deadline."""

    def __init__(self, runtime: Runtime, connection: Connection) -> None:
        self._runtime = runtime
        self._connection = connection
        self.holds: dict[str, Hold] = {}
        self._slots: dict[float, tuple[asyncio.TimerHandle, set[Hold]]] = {}
        self._due: dict[str, Hold] = {}
        self._has_due = asyncio.Event()
        self._unanswered: deque[tuple[float, list[str]]] = deque()
        self._sequence = 0
        self._session: asyncio.Task[None] | None = None

    def add(self, hold: Hold) -> None:
        self.holds[hold.id] = hold
        self._plan_soon(hold)

    def remove(self, hold: Hold) -> None:
        self.holds.pop(hold.id, None)
        self._due.pop(hold.id, None)
        self._unplan(hold)
        hold.announce_end()

    def close(self) -> None:
        if self._session:
            self._session.cancel()

    def _plan_soon(self, hold: Hold) -> None:
        moment = now()
        self._plan(hold, moment + max(_SLOT, min(_RETRY_INTERVAL, (hold.deadline - moment) / 3)))

    def _plan(self, hold: Hold, at: float) -> None:
        self._unplan(hold)
        at = min(at, hold.deadline)
        slot = math.floor(at / _SLOT) * _SLOT
        if slot <= now():
            slot = at
        if slot not in self._slots:
            self._slots[slot] = self._runtime.loop.call_at(slot, self._look, slot), set()
        self._slots[slot][1].add(hold)
        hold.slot = slot

    def _unplan(self, hold: Hold) -> None:
        if hold.slot is not None:
            timer, holds = self._slots[hold.slot]
            holds.remove(hold)
            if not holds:
                timer.cancel()
                del self._slots[hold.slot]
            hold.slot = None

    def _look(self, slot: float) -> None:
        for hold in self._slots.pop(slot)[1]:
            hold.slot = None
            if not hold.is_held():
                self.remove(hold)
                continue
            if not hold.is_renewing:
                hold.is_renewing = True
                self._due[hold.id] = hold
            self._plan(hold, hold.deadline)
        if self._due:
            self._has_due.set()
            if self._session is None:
                self._session = self._runtime.spawn(self._run())

    async def _run(self) -> None:
        try:
            await self._connection.converse(
                "LockService/Heartbeat",
                HeartbeatRequest,
                HeartbeatResponse,
                self._speak,
                self._hear,
            )
        except Error:
            # A broken stream is no loss. All are renewed on the next, so that it reports on them.
            self._session = None
            self._due.clear()
            self._unanswered.clear()
            for hold in self.holds.values():
                hold.is_renewing = False
                self._plan_soon(hold)

    async def _speak(self) -> HeartbeatRequest:
        while not self._due:
            self._has_due.clear()
            await self._has_due.wait()
        ids = list(itertools.islice(self._due, _LEASES_PER_MESSAGE))
        # One that has lapsed while it was due must not be kept alive on the server.
        ids = [lease_id for lease_id in ids if self._due.pop(lease_id).is_held()]
        self._unanswered.append((now(), ids))
        self._sequence += 1
        return HeartbeatRequest(lease_ids=ids, sequence=self._sequence)

    def _hear(self, response: HeartbeatResponse) -> None:
        for lease_id in response.lost_lease_ids:
            if hold := self.holds.get(lease_id):
                hold.end("it was revoked, or has ended on the server")
                self.remove(hold)
        if response.sequence == 0:
            return
        sent_at, ids = self._unanswered.popleft()  # Responses come in the order of the requests.
        renewed = {lease.id: deadline_of(lease, sent_at) for lease in response.renewed}
        for lease_id in ids:
            if hold := self.holds.get(lease_id):
                hold.is_renewing = False
                if not hold.is_held():
                    self.remove(hold)
                elif deadline := renewed.get(lease_id):
                    hold.deadline = max(hold.deadline, deadline)
                    self._plan(hold, sent_at + (deadline - sent_at) / 3)
                else:
                    self._plan_soon(hold)
