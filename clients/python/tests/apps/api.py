"""A FastAPI application."""

import asyncio
import threading

from fastapi import FastAPI

import lockside

app = FastAPI()
locks = lockside.aio.Client()
everyone = asyncio.Barrier(200)
counter = {"value": 0}


@app.get("/own/{number}")
@locks.locked("own/{number}", wait=60)
async def own(number: int):
    await everyone.wait()  # So all 200 locks are held at once.
    return {"name": lockside.aio.current_lease().name, "threads": threading.active_count()}


@app.get("/same")
async def same():
    async with locks.lock("same", wait=60) as lease:
        value = counter["value"] + 1
        await asyncio.sleep(0.001)
        counter["value"] = value
        return {"value": value, "token": lease.token, "threads": threading.active_count()}
