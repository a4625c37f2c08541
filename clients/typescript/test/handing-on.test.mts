// Leases that outlive their process, and those that end with it.

import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { after, test, type TestContext } from "node:test";

import { Client, InvalidError, LeaseLostError, LockHeldError } from "lockside";
import { startServer } from "lockside/testing";

import { startProxy } from "./proxy.mjs";
import { aborted, long, looksAt, runNode, scratchFolder } from "./support.mjs";

const { client, address, stop } = await startServer();
after(stop);
const { isFree } = looksAt(client);

const onLinux = { skip: process.platform !== "linux" };

test("a lease that one process detaches is adopted by another", async () => {
  const script = `
    const client = new (require("lockside").Client)();
    client.withLock("handed", { ttlMs: 600_000 }, async (lease) => console.log(await lease.detach(), String(lease.token)))
      .then(() => client.close());`;
  const { stdout, stderr } = await runNode(script, address);
  assert.equal(stderr, "");
  const [handle = "", token] = stdout.trim().split(" ");
  const lease = await client.adopt(handle);
  assert.deepEqual([lease.name, String(lease.token)], ["handed", token]);
  await assert.rejects(client.adopt(handle), InvalidError);
  await lease.release();
  await isFree("handed");
  await assert.rejects(client.adopt(handle), LeaseLostError);
});

test("a detached lease runs out, and an adopted one renews itself", async () => {
  const [left, taken] = (await client.lockAll(["left", "taken"], { ttlMs: 3000 })).leases;
  assert.ok(left && taken);
  await left.detach();
  await using adopted = await client.adopt(await taken.detach());
  assert.ok(taken.signal.aborted);
  await taken.release();
  await assert.rejects(taken.detach(), LeaseLostError);
  await isFree("left");
  await assert.rejects(client.lock("taken", { waitMs: 1000 }), LockHeldError);
  assert.ok(adopted.isHeld());
});

test("an adopted lease keeps its maxHoldMs", async () => {
  const first = await client.lock("limited", { ...long, maxHoldMs: 3000 });
  const lease = await client.adopt(await first.detach());
  await aborted(lease.signal);
  await isFree("limited");
});

test("a detach that fails leaves the lease to be released", async (t) => {
  const proxy = await startProxy(t, address);
  const lease = await proxy.client.lock("kept", long);
  proxy.cut();
  await assert.rejects(lease.detach({ waitMs: 0 }), { name: "UnavailableError" });
  proxy.heal();
  assert.ok(lease.isHeld());
  await client.revoke("kept", lease.token);
  await assert.rejects(lease.detach({ waitMs: 20_000 }), LeaseLostError);
  await assert.rejects(lease.release(), LeaseLostError);
  await isFree("kept");
});

async function startOnSocket(t: TestContext) {
  const socket = `unix:${join(await scratchFolder(t), "lockside.sock")}`;
  const server = await startServer(["--listen", socket]);
  t.after(server.stop);
  return { socket, client: server.client };
}

test("releaseOnExit frees the lock when the process ends, and not when its client closes", onLinux, async (t) => {
  const server = await startOnSocket(t);
  const other = new Client(server.socket);
  const lease = await other.lock("lives", { ...long, releaseOnExit: true });
  await assert.rejects(lease.detach(), { name: "InvalidError", message: /releaseOnExit/ });
  await other.close();
  const script = `new (require("lockside").Client)().lock("exits", { ttlMs: 600_000, releaseOnExit: true })
    .then(() => process.exit());`;
  await runNode(script, server.socket);
  await looksAt(server.client).isFree("exits");
  assert.equal((await server.client.inspect("lives")).holders.length, 1);
});

test("releaseOnExit is refused through a proxy, and waits for a socket that is missing", onLinux, async (t) => {
  const folder = await scratchFolder(t);
  const proxy = await startProxy(t, (await startOnSocket(t)).socket, join(folder, "proxy.sock"));
  await assert.rejects(proxy.client.lock("proxied", { releaseOnExit: true }), InvalidError);
  await using absent = new Client(`unix:${folder}/none`);
  await assert.rejects(absent.lock("absent", { releaseOnExit: true, waitMs: 100 }), { reason: "UNREACHABLE" });
});

test("releaseOnExit is asked for again if the socket has changed since the stat", onLinux, async (t) => {
  await using other = new Client((await startOnSocket(t)).socket);
  await other.inspect("restarted");
  const stat = t.mock.method(fs, "statSync");
  stat.mock.mockImplementationOnce((() => ({ ino: 2n ** 63n })) as never);
  await using _lease = await other.lock("restarted", { releaseOnExit: true });
  assert.equal(stat.mock.callCount(), 3);
});
