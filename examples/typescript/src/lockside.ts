// Runs work under a Lockside lock. Copy this file next to your generated types.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import * as grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import type { Duration, Duration__Output } from "./gen/google/protobuf/Duration";
import type { ProtoGrpcType } from "./gen/lock";
import type { AcquireRequest } from "./gen/lockside/v1/AcquireRequest";
import type { AcquireResponse__Output } from "./gen/lockside/v1/AcquireResponse";
import type { HeartbeatResponse__Output } from "./gen/lockside/v1/HeartbeatResponse";
import type { Lease__Output } from "./gen/lockside/v1/Lease";
import type { LockServiceClient } from "./gen/lockside/v1/LockService";

const CALL_TIMEOUT_MS = 5_000;
const PATIENCE_MS = 30_000; // Outlasts a Redis failover and the pause that follows it.
const REPEATABLE = [grpc.status.UNAVAILABLE, grpc.status.DEADLINE_EXCEEDED];

/** The lock was not granted in time. */
export class LockHeld extends Error {}

/** Someone else may hold the lock by now. */
export class LeaseLost extends Error {}

/** Field names are camelCase: proto-loader drops `max_holders` without a word. */
export type LockOptions = Omit<AcquireRequest, "wait" | "ttl" | "retrySecret"> & {
  name: string;
  waitMs?: number;
  ttlMs?: number;
};

export function connect(server: string, protoDir: string): LockServiceClient {
  // These options must match those that the types were generated with.
  const options = { includeDirs: [protoDir], longs: String, enums: String, defaults: true };
  const definition = loadSync("lockside/v1/lock.proto", options);
  const proto = grpc.loadPackageDefinition(definition) as unknown as ProtoGrpcType;
  return new proto.lockside.v1.LockService(server, grpc.credentials.createInsecure(), {
    // The default back-off grows to two minutes, which outlasts a lease.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 500,
    // Finds a dead connection during a long wait.
    "grpc.keepalive_time_ms": 10_000,
  });
}

/** Runs `work` under a lock. If the lease is lost, aborts its signal and rejects with LeaseLost. */
export async function withLock<T>(
  client: LockServiceClient,
  options: LockOptions,
  work: (lease: Lease) => Promise<T>,
): Promise<T> {
  const lease = await acquire(client, options);
  try {
    lease.check(); // The grant itself may have come too late.
    // Work that was aborted fails in its own way; report the loss behind it.
    return await work(lease).finally(() => {
      lease.check();
    });
  } finally {
    await lease.release();
  }
}

/** A granted lock that renews itself. */
export class Lease {
  readonly id: string;
  readonly token: bigint;
  readonly #name: string;
  readonly #client: LockServiceClient;
  readonly #ended = new AbortController();
  /** Aborted when the lease is lost or released. */
  readonly signal = this.#ended.signal;
  #deadline: number;

  constructor(client: LockServiceClient, grant: Lease__Output, sent: number) {
    this.id = grant.id;
    this.token = BigInt(grant.fencingToken);
    this.#name = grant.name;
    this.#client = client;
    this.#deadline = deadline(grant, sent);
    void this.#renew();
  }

  /** Reads the clock, so unlike the signal it is right even after the event loop was blocked. */
  held(): boolean {
    if (performance.now() >= this.#deadline) this.#end();
    return !this.signal.aborted;
  }

  check(): void {
    if (!this.held()) this.signal.throwIfAborted();
  }

  async release(): Promise<void> {
    this.#end();
    const release = () =>
      unary(CALL_TIMEOUT_MS, (call, done) => this.#client.Release({ leaseId: this.id }, call, done));
    // A lease that cannot be released runs out.
    await repeat(release, performance.now() + CALL_TIMEOUT_MS).catch(() => undefined);
  }

  #end(): void {
    this.#ended.abort(new LeaseLost(this.#name));
  }

  async #renew(): Promise<void> {
    // Only a closed client throws, and then nothing renews the lease.
    try {
      while (this.held()) await this.#heartbeat();
    } catch {
      this.#end();
    }
  }

  /** Never waits for the network, so it also sees the deadline pass in silence. */
  async #heartbeat(): Promise<void> {
    const sent: number[] = []; // Responses come in the order of the requests.
    const stream = this.#client.Heartbeat();
    const state = { open: true };
    stream.on("status", () => (state.open = false));
    stream.on("error", () => undefined); // A broken stream is not a loss; #renew opens another.
    stream.on("data", ({ renewed: [renewed], lostLeaseIds }: HeartbeatResponse__Output) => {
      if (lostLeaseIds.length > 0) this.#end();
      const asked = sent.shift();
      // A late renewal revives nothing.
      if (renewed && asked !== undefined && this.held()) {
        this.#deadline = Math.max(this.#deadline, deadline(renewed, asked));
      }
    });
    for (let sequence = 1; state.open && this.held(); sequence++) {
      sent.push(performance.now());
      stream.write({ leaseIds: [this.id], sequence });
      const pause = Math.min(Math.max((this.#deadline - performance.now()) / 3, 5), 3_000);
      await sleep(pause, undefined, { signal: this.signal }).catch(() => undefined);
    }
    stream.cancel();
  }
}

async function acquire(client: LockServiceClient, options: LockOptions): Promise<Lease> {
  const { waitMs = 0, ttlMs = 10_000, ...fields } = options;
  const retrySecret = randomUUID(); // One for all the attempts, so that they get one lease.
  const waitUntil = performance.now() + waitMs;
  const attempt = async () => {
    const sent = performance.now();
    const left = Math.max(0, waitUntil - sent);
    const request = { ...fields, retrySecret, wait: duration(left), ttl: duration(ttlMs) };
    const response = await unary<AcquireResponse__Output>(left + CALL_TIMEOUT_MS, (call, done) =>
      client.Acquire(request, call, done),
    );
    if (!response?.lease) throw new Error("the grant has no lease");
    return new Lease(client, response.lease, sent);
  };
  try {
    return await repeat(attempt, waitUntil + PATIENCE_MS);
  } catch (error) {
    const { code, details } = error as grpc.ServiceError;
    throw code === grpc.status.ABORTED ? new LockHeld(details) : error;
  }
}

/** Leaves the last tenth of the lease for the work to stop in. */
function deadline(lease: Lease__Output, sent: number): number {
  return sent + millis(lease.elapsed) + 0.9 * millis(lease.expiresIn);
}

function millis(span: Duration__Output | null): number {
  return span ? Number(span.seconds) * 1e3 + span.nanos / 1e6 : 0;
}

function duration(ms: number): Duration {
  return { seconds: Math.floor(ms / 1e3), nanos: Math.floor((ms % 1e3) * 1e6) };
}

function unary<T>(
  timeoutMs: number,
  start: (call: grpc.CallOptions, done: grpc.requestCallback<T>) => void,
): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    start({ deadline: Date.now() + Math.ceil(timeoutMs) }, (error, response) => {
      if (error) reject(error);
      else resolve(response);
    });
  });
}

async function repeat<T>(call: () => Promise<T>, until: number): Promise<T> {
  for (;;) {
    try {
      return await call();
    } catch (error) {
      const { code } = error as grpc.ServiceError;
      if (!REPEATABLE.includes(code) || performance.now() >= until) throw error;
    }
    await sleep(100);
  }
}
