"""Drives the blocking client, with a thread for each open request."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import protocol
from protocol import Json

import lockside


class Driver:
    def __init__(self) -> None:
        self.client = lockside.Client()
        self.blocks: dict[int, AbstractContextManager[Any]] = {}
        self.leases: dict[int, Any] = {}
        self.cancels: dict[int, threading.Event] = {}

    def run(self) -> None:
        protocol.say({"ready": True})
        with self.client:
            for request in protocol.requests():
                if request.get("cancellable"):
                    self.cancels[request["id"]] = threading.Event()
                threading.Thread(target=self.serve, args=[request], daemon=True).start()

    def serve(self, request: Json) -> None:
        try:
            for reply in self.perform(request):
                protocol.say({"id": request["id"], **reply})
        except Exception as error:
            protocol.say({"id": request["id"], **protocol.failure(error)})
        finally:
            self.cancels.pop(request["id"], None)

    def enter(self, request: Json, block: AbstractContextManager[Any]) -> Json:
        taken = self.leases[request["id"]] = block.__enter__()
        self.blocks[request["id"]] = block
        return protocol.grant(taken)

    def perform(self, request: Json) -> Iterator[Json]:
        client, name = self.client, request.get("name", "")
        terms, cancel = protocol.terms(request, self.leases), self.cancels.get(request["id"])
        match request["op"]:
            case "acquire":
                yield self.enter(request, client.lock(name, cancel=cancel, **terms))
            case "acquire_all":
                yield self.enter(request, client.lock_all(request["names"], cancel=cancel, **terms))
            case "campaign":
                block = client.campaign(name, request["value"], cancel=cancel, **terms)
                yield self.enter(request, block)
            case "adopt":
                yield self.enter(request, client.adopt(request["handle"]))
            case "detach":
                yield {"handle": self.leases[request["lease"]].detach()}
            case "cancel":
                if event := self.cancels.get(request["call"]):
                    event.set()
                yield {}
            case "check":
                yield {"held": self.leases[request["lease"]].held}
            case "await_loss":
                if self.leases[request["lease"]].wait_lost():
                    yield {}
            case "release":
                del self.leases[request["lease"]]
                self.blocks.pop(request["lease"]).__exit__(None, None, None)
                yield {}
            case "inspect":
                yield protocol.state(client.inspect(name))
            case "list":
                yield {"names": [lock.name for lock in client.list(request.get("prefix", ""))]}
            case "revoke":
                force = request.get("force", False)
                yield {"revoked": client.revoke(name, request["token"], force=force)}
            case "watch":
                yield from map(protocol.state, client.watch(name))
            case "observe":
                yield from map(protocol.leadership, client.observe(name))
            case unknown:
                raise LookupError(f"no such op: {unknown}")


if __name__ == "__main__":
    try:
        driver = Driver()
    except lockside.Invalid as error:
        protocol.say(protocol.failure(error))
    else:
        driver.run()
        protocol.stop_output()
