"""Renews all of a client's leases over one Heartbeat stream, and notices when one is lost."""

import asyncio
import itertools
import math
from collections import deque

from lockside._clock import now
from lockside._connection import Connection
from lockside._errors import Error
from lockside._hold import Hold
from lockside._proto.lock_pb2 import HeartbeatRequest, HeartbeatResponse, Lease
from lockside._runtime import Runtime

# The first renewal comes this early too, as only then does the server report a loss unasked.
_RETRY_INTERVAL = 0.1
# Leases that are due this close together share a timer and a request.
_SLOT = 0.01
_LEASES_PER_MESSAGE = 1000
_STOPPING_INTERVAL = 1.0
# A lease that the server keeps this close to its max_hold has nothing left to gain.
_NEAR_LIMIT = 0.02
# A stalled thread needs this long to take in the replies that came meanwhile.
_LAST_LOOK = 0.02


class Renewer:
    """Each lease is in one slot: that of its next renewal or, during one, of its deadline.

    A lost lease stays for as long as it is stopping, in the slot of its next report.
    """

    def __init__(self, runtime: Runtime, connection: Connection) -> None:
        self._runtime = runtime
        self._connection = connection
        self.holds: dict[str, Hold] = {}
        self._slots: dict[float, tuple[asyncio.TimerHandle, set[Hold]]] = {}
        self._due: dict[str, Hold] = {}
        self._has_due = asyncio.Event()
        self._unanswered: deque[tuple[float, list[Hold]]] = deque()
        self._sequence = 0
        self._session: asyncio.Task[None] | None = None

    def add(self, hold: Hold) -> None:
        self.holds[hold.id] = hold
        self._runtime.leases.add(hold)
        hold.renew_at = self._plan_soon(hold)

    def remove(self, hold: Hold) -> None:
        if self.holds.get(hold.id) is hold:  # One that was detached may have been adopted here.
            del self.holds[hold.id]
            self._due.pop(hold.id, None)
        self._unplan(hold)
        hold.announce_end()
        self._runtime.leases.discard(hold)

    def confirm(self, hold: Hold, lease: Lease, sent_at: float) -> None:
        """Takes in a renewal, and plans the next by what it confirms."""
        if hold.why_ended:
            return
        gain = hold.confirm(lease, sent_at)
        if hold.deadline >= hold.limit - _NEAR_LIMIT:
            hold.renew_at = math.inf
        else:
            pause = (hold.deadline - sent_at) / 3
            # What gains nothing is tried ever more often towards the deadline, but within reason.
            hold.is_stuck = gain < _SLOT
            hold.renew_at = sent_at + (max(pause, _RETRY_INTERVAL) if hold.is_stuck else pause)
        self._plan(hold, min(hold.renew_at, hold.deadline))

    def lose(self, hold: Hold) -> None:
        """The server has said that it is lost."""
        if hold.why_ended is None:
            hold.end_on_server()
            self._plan(hold, now())

    def close(self) -> None:
        if self._session:
            self._session.cancel()

    def _plan_soon(self, hold: Hold) -> float:
        moment = now()
        if hold.why_ended:
            at = moment + min(_RETRY_INTERVAL, hold.span / 3)
        else:
            pause = max(_SLOT, min(_RETRY_INTERVAL, (hold.deadline - moment) / 3))
            at = min(moment + pause, hold.deadline)
        self._plan(hold, at)
        return at

    def _plan(self, hold: Hold, at: float) -> None:
        self._unplan(hold)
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
        is_late = self._runtime.selector.has_stalled(within=_LAST_LOOK)
        for hold in self._slots.pop(slot)[1]:
            hold.slot = None
            if is_late and hold.is_renewing and hold.why_ended is None and not hold.had_last_look:
                hold.had_last_look = True
                self._plan(hold, now() + _LAST_LOOK)
            elif hold.is_held():
                self._renew(hold)
            elif hold.is_stopping():
                hold.announce_end()
                self._due[hold.id] = hold
                self._plan(hold, now() + max(_SLOT, min(_STOPPING_INTERVAL, hold.span / 3)))
            else:
                self.remove(hold)
        if self._due:
            self._has_due.set()
            if self._session is None:
                self._session = self._runtime.spawn(self._run())

    def _renew(self, hold: Hold) -> None:
        is_at_limit = hold.renew_at == math.inf and now() >= hold.deadline - _SLOT
        if not hold.is_renewing and not is_at_limit:
            hold.is_renewing, hold.had_last_look = True, False
            self._due[hold.id] = hold
        self._plan(hold, hold.deadline)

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
        holds = [self._due.pop(lease_id) for lease_id in ids]
        # One that has lapsed while it was due must not be renewed.
        held = [hold for hold in holds if hold.is_held()]
        self._unanswered.append((now(), held))
        self._sequence += 1
        request = HeartbeatRequest(lease_ids=[hold.id for hold in held], sequence=self._sequence)
        renewed = set(held)
        request.stopping_lease_ids.extend(
            hold.id for hold in holds if hold not in renewed and hold.is_stopping()
        )
        return request

    def _hear(self, response: HeartbeatResponse) -> None:
        for lease_id in response.lost_lease_ids:
            if hold := self.holds.get(lease_id):
                self.lose(hold)
        if response.sequence == 0:
            return
        sent_at, holds = self._unanswered.popleft()  # Responses come in the order of the requests.
        renewed = {lease.id: lease for lease in response.renewed}
        for hold in holds:
            hold.is_renewing = False
            if hold.why_ended:
                continue  # Its slot is near, or it has been removed.
            if lease := renewed.get(hold.id):
                self.confirm(hold, lease, sent_at)
            else:
                self._plan_soon(hold)
