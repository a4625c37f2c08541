// Finds how long work can block the event loop before it loses a lease with the default ttl. It takes a minute.

import assert from "node:assert/strict";
import { once } from "node:events";
import { stat } from "node:fs/promises";
import { setImmediate, setTimeout } from "node:timers/promises";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";

import { Client } from "lockside";
import { startServer } from "lockside/testing";

const STEPS_S = [3.4, 10, 15, 18, 21];
const STEPS_IN_A_TRIAL = 3;
/** Each starts its steps at another point between two renewals. */
const TRIALS = [
  { pause: () => setTimeout(), startMs: 0 },
  { pause: () => setImmediate(), startMs: 1500 },
  { pause: () => stat("."), startMs: 3000 },
];

interface Task {
  address: string;
  stepS: number;
  trial: number;
}

async function keepsLease({ address, stepS, trial }: Task): Promise<boolean> {
  const { pause, startMs } = TRIALS[trial] ?? assert.fail();
  await using client = new Client(address);
  const lease = await client.lock(`${String(stepS)}/${String(trial)}`);
  await setTimeout(startMs);
  for (let step = 0; step < STEPS_IN_A_TRIAL; step++) {
    await pause();
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, stepS * 1000);
  }
  return await lease.release().then(
    () => true,
    () => false,
  );
}

/** Each trial has an event loop of its own. */
async function inWorker(task: Task): Promise<boolean> {
  const worker = new Worker(new URL(import.meta.url), { workerData: task, execArgv: ["--no-warnings"] });
  const [kept] = (await once(worker, "message")) as [boolean];
  return kept;
}

if (isMainThread) {
  await using server = await startServer();
  const rows = STEPS_S.map(async (stepS) => {
    const kept = await Promise.all(TRIALS.map((_, trial) => inWorker({ address: server.address, stepS, trial })));
    return `| ${String(stepS)} s | ${String(kept.filter(Boolean).length)} of ${String(TRIALS.length)} |`;
  });
  console.log(["| blocked at a time | leases kept |", "|--:|--:|", ...(await Promise.all(rows))].join("\n"));
} else {
  parentPort?.postMessage(await keepsLease(workerData as Task));
}
