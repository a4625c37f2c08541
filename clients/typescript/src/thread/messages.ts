// What a client and its thread say to each other. Every time is one of the client's `now()`, unless it says otherwise.

import type { MessagePort } from "node:worker_threads";

import type { Settings } from "../settings.js";

/** The server's limit on the calls or leases in one message. */
export const ITEMS_PER_MESSAGE = 1000;
/** A stream that has more to report while this many reports lie unread is cancelled. */
export const MOST_UNREAD = 10_000;

/** What the thread starts with. */
export interface Start {
  settings: Settings;
  port: MessagePort;
  /** One number in shared memory: how many reports the client has not yet read. */
  unread: Int32Array;
}

export type CallOrder =
  | { kind: "unary"; id: number; path: string; request: Uint8Array }
  | { kind: "open"; id: number; path: string; only: Uint8Array | undefined }
  | { kind: "send"; id: number; request: Uint8Array }
  | { kind: "cancel"; id: number };

/** A lease is renewed until its deadline, and then sent as stopping until it is dropped or `limit` has come. */
export type LeaseOrder =
  { kind: "keep"; leaseId: string; ttlMs: number; deadline: number; limit: number } | { kind: "drop"; leaseId: string };

export type Order = CallOrder | LeaseOrder;

/** From the client. Even without orders it shows that the client's event loop is running. */
export interface Orders {
  sent: number;
  orders: Order[];
}

/** How a call ended: its gRPC status and the server's trailers. */
export interface Status {
  code: number;
  message: string;
  reason: string;
  retryMs: number;
  holder?: Uint8Array | undefined;
}

/** A call's last news is `answered` if it is unary and succeeds, and else `ended`. */
export type CallNews =
  | { kind: "connected"; id: number }
  | { kind: "received" | "answered"; id: number; response: Uint8Array }
  | { kind: "ended"; id: number; status: Status };

export interface LeaseNews {
  kind: "heartbeat";
  /** When the renewals were asked for. */
  asked: number;
  renewed: { leaseId: string; until: number }[];
  lostLeaseIds: string[];
}

export type News = CallNews | LeaseNews | { kind: "started" };

/** From the thread. */
export interface Report {
  /** By the thread's `performance.now()`. */
  posted: number;
  news: News;
}

/** Posting a view would copy the whole buffer behind it. */
export function compact(bytes: Uint8Array): Uint8Array {
  return bytes.byteLength === bytes.buffer.byteLength ? bytes : new Uint8Array(bytes);
}
