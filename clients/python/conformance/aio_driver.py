"""Drives the asyncio client, with a task for each open request."""

import asyncio
import functools
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import Any

import protocol
from protocol import Json

import lockside


class Driver:
    def __init__(self) -> None:
        self.client = lockside.aio.Client()
        self.blocks: dict[int, AbstractAsyncContextManager[Any]] = {}
        self.leases: dict[int, Any] = {}
        self.tasks: dict[int, asyncio.Task[None]] = {}

    async def run(self) -> None:
        protocol.say({"ready": True})
        async with self.client:
            await asyncio.to_thread(self.read, asyncio.get_running_loop())

    def read(self, loop: asyncio.AbstractEventLoop) -> None:
        for request in protocol.requests():
            loop.call_soon_threadsafe(self.start, request)

    def start(self, request: Json) -> None:
        task = self.tasks[request["id"]] = asyncio.create_task(self.serve(request))
        task.add_done_callback(functools.partial(self.finish, request["id"]))

    def finish(self, number: int, task: asyncio.Task[None]) -> None:
        del self.tasks[number]
        if task.cancelled():
            protocol.say({"id": number, "error": "cancelled", "message": "the task was cancelled"})

    async def serve(self, request: Json) -> None:
        try:
            async for reply in self.perform(request):
                protocol.say({"id": request["id"], **reply})
        except Exception as error:
            protocol.say({"id": request["id"], **protocol.failure(error)})

    async def enter(self, request: Json, block: AbstractAsyncContextManager[Any]) -> Json:
        taken = self.leases[request["id"]] = await block.__aenter__()
        self.blocks[request["id"]] = block
        return protocol.grant(taken)

    async def perform(self, request: Json) -> AsyncIterator[Json]:
        client, name = self.client, request.get("name", "")
        terms = protocol.terms(request, self.leases)
        match request["op"]:
            case "acquire":
                yield await self.enter(request, client.lock(name, **terms))
            case "acquire_all":
                yield await self.enter(request, client.lock_all(request["names"], **terms))
            case "campaign":
                yield await self.enter(request, client.campaign(name, request["value"], **terms))
            case "adopt":
                yield await self.enter(request, await client.adopt(request["handle"]))
            case "detach":
                yield {"handle": await self.leases[request["lease"]].detach()}
            case "cancel":
                if task := self.tasks.get(request["call"]):
                    task.cancel()
                yield {}
            case "check":
                yield {"held": self.leases[request["lease"]].held}
            case "await_loss":
                if await self.leases[request["lease"]].wait_lost():
                    yield {}
            case "release":
                del self.leases[request["lease"]]
                await self.blocks.pop(request["lease"]).__aexit__(None, None, None)
                yield {}
            case "inspect":
                yield protocol.state(await client.inspect(name))
            case "list":
                locks = await client.list(request.get("prefix", ""))
                yield {"names": [lock.name for lock in locks]}
            case "revoke":
                force = request.get("force", False)
                yield {"revoked": await client.revoke(name, request["token"], force=force)}
            case "watch":
                async for state in client.watch(name):
                    yield protocol.state(state)
            case "observe":
                async for leadership in client.observe(name):
                    yield protocol.leadership(leadership)
            case unknown:
                raise LookupError(f"no such op: {unknown}")


if __name__ == "__main__":
    try:
        driver = Driver()
    except lockside.Invalid as error:
        protocol.say(protocol.failure(error))
    else:
        asyncio.run(driver.run())
