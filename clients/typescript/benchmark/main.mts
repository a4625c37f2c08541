// Compares the library with Redlock. See ../bench.

import { readdirSync } from "node:fs";
import { setTimeout } from "node:timers/promises";

import { Redlock } from "@sesamecare-oss/redlock";
import { Redis } from "ioredis";
import { Client } from "lockside";

import { startServers } from "./servers.mjs";

const TTL_MS = 10_000;
const ROUNDS = 3;
const WARM_UP_MS = 200;
const ROUND_MS = 800;

type Acquire = (name: string) => Promise<{ release(): Promise<unknown> }>;

function miss(target: string): void {
  console.error(`bench: ${target}`);
  process.exitCode = 1;
}

function median(values: number[]): number {
  return [...values].sort((a, b) => a - b)[values.length >> 1] ?? NaN;
}

/** The cycles a second of callers that each have a lock of their own. */
async function measure(acquire: Acquire, callers: number): Promise<number> {
  const state = { cycles: 0, isOver: false };
  const running = Array.from({ length: callers }, async (_, caller) => {
    for (const name = `cycle/${String(caller)}`; !state.isOver; state.cycles++) await (await acquire(name)).release();
  });
  await setTimeout(WARM_UP_MS);
  const [before, started] = [state.cycles, performance.now()];
  await setTimeout(ROUND_MS);
  const rate = ((state.cycles - before) / (performance.now() - started)) * 1000;
  state.isOver = true;
  await Promise.all(running);
  return rate;
}

async function compareCycles(client: Client, redis: string): Promise<void> {
  const connections = [new Redis(redis), new Redis(redis, { enableAutoPipelining: true })];
  const ours = { acquire: (name: string) => client.lock(name), rates: [] as number[] };
  const peers = connections.map((connection) => {
    const redlock = new Redlock([connection]);
    const label = connection.options.enableAutoPipelining ? "Redlock, auto-pipelined" : "Redlock";
    return { label, acquire: (name: string) => redlock.acquire([name], TTL_MS), rates: [] as number[] };
  });
  console.log("| library | peer | callers | ours a second | peer's a second | ratio |\n|---|---|--:|--:|--:|--:|");
  for (const callers of [1, 64]) {
    for (let round = 0; round < ROUNDS; round++) {
      for (const { acquire, rates } of [ours, ...peers]) rates[round] = await measure(acquire, callers);
    }
    for (const { label, rates } of peers) {
      const [mine, theirs] = [median(ours.rates), median(rates)];
      const figures = [callers, mine.toFixed(0), theirs.toFixed(0), (mine / theirs).toFixed(2)];
      console.log(`| TypeScript | ${label} | ${figures.join(" | ")} |`);
      // The target is Redlock as it comes. Its other row shows how far tuning takes it.
      if (label === "Redlock" && callers > 1 && mine < theirs) miss(`behind ${label} with ${String(callers)} callers`);
    }
  }
  for (const connection of connections) connection.disconnect();
}

async function holdMany(client: Client): Promise<void> {
  const taking = Array.from({ length: 10_000 }, (_, i) => client.lock(`held/${String(i)}`, { ttlMs: TTL_MS }));
  const leases = await Promise.all(taking);
  await setTimeout(TTL_MS + 2000);
  const threads = process.platform === "linux" ? String(readdirSync("/proc/self/task").length) : "uncounted";
  const outcomes = await Promise.allSettled(leases.map((lease) => lease.release()));
  const lost = outcomes.filter(({ status }) => status === "rejected").length;
  console.log(`\nTypeScript: 10000 leases with a ttl of 10s held for 12s: ${threads} threads, ${String(lost)} lost`);
  if (lost > 0) miss("leases were lost");
}

const { redis, server } = await startServers();
await using client = new Client(server);
// A server on an empty Redis starts with a pause.
await client.withLock("ready", { waitMs: 60_000 }, () => undefined);
await compareCycles(client, redis);
await holdMany(client);
