import { Alarm } from "../alarm.js";
import { HeartbeatRequest, HeartbeatResponse } from "../gen/lockside/v1/lock.js";
import { Table } from "../table.js";
import { deadlineOf, paceOf, RETRY_MS, toMs } from "../time.js";
import type { Channel, Stream } from "./channel.js";
import { ITEMS_PER_MESSAGE, type LeaseNews, type LeaseOrder } from "./messages.js";
import type { Pulse } from "./pulse.js";

const HEARTBEAT = "/lockside.v1.LockService/Heartbeat";
/** The first renewal comes early, as only then does the server report a loss unasked. */
const FIRST_RENEWAL_MS = 100;
/** Leases that are due this close together share a request. */
const SLOT_MS = 10;

interface Entry {
  readonly id: string;
  ttlMs: number;
  /** Once it has passed, the lease is sent as stopping. */
  deadline: number;
  /** From then on, it is not sent as stopping. */
  readonly limit: number;
  sendAt: number;
}

/** Renews all of a client's leases over one Heartbeat stream, and names those that are stopping. */
export class Renewer {
  readonly #channel: Channel;
  readonly #pulse: Pulse;
  readonly #report: (news: LeaseNews) => void;
  readonly #alarm: Alarm;
  readonly #entries = new Table<string, Entry>();
  readonly #unanswered = new Map<number, { asked: number; entries: Entry[] }>();
  #sequence = 0;
  #stream: Stream | undefined;

  constructor(channel: Channel, pulse: Pulse, report: (news: LeaseNews) => void) {
    this.#channel = channel;
    this.#pulse = pulse;
    this.#report = report;
    this.#alarm = new Alarm(
      () => pulse.now(),
      () => {
        this.#sendDue();
      },
    );
  }

  obey(order: LeaseOrder): void {
    const id = order.leaseId;
    if (order.kind === "drop") {
      this.#entries.delete(id);
      return;
    }
    const time = this.#pulse.now();
    const { ttlMs, deadline, limit } = order;
    const entry = { id, ttlMs, deadline, limit, sendAt: Infinity };
    this.#entries.set(id, entry);
    this.#plan(entry, time + Math.min(FIRST_RENEWAL_MS, Math.max(0, deadline - time) / 3));
  }

  close(): void {
    this.#entries.drain();
    this.#alarm.clear();
    this.#stream?.cancel();
  }

  #plan(entry: Entry, sendAt: number): void {
    entry.sendAt = sendAt - (sendAt % SLOT_MS);
    this.#alarm.ringBy(entry.sendAt);
  }

  #sendDue(): void {
    const time = this.#pulse.now();
    const silenceMs = this.#pulse.silenceMs();
    const due: Entry[] = [];
    for (const entry of this.#entries.values()) {
      if (entry.sendAt > time) {
        this.#alarm.ringBy(entry.sendAt);
      } else if (time >= entry.deadline && time >= entry.limit) {
        this.#entries.delete(entry.id);
      } else if (silenceMs > entry.ttlMs) {
        // A program whose event loop is stuck must not keep its locks for ever.
        this.#plan(entry, time + RETRY_MS);
      } else {
        due.push(entry);
      }
    }
    while (due.length > 0) this.#send(due.splice(0, ITEMS_PER_MESSAGE), time);
  }

  #send(entries: Entry[], asked: number): void {
    const held = entries.filter(({ deadline }) => asked < deadline);
    const stopping = entries.filter(({ deadline }) => asked >= deadline);
    // A lease is not renewed again before its answer, which bounds the queues.
    for (const entry of held) this.#plan(entry, entry.deadline + SLOT_MS);
    // These wait for no answer. The pings bound what piles up, as they end the stream to a silent server.
    for (const entry of stopping) this.#plan(entry, asked + paceOf(entry.ttlMs));
    const sequence = ++this.#sequence;
    if (held.length > 0) this.#unanswered.set(sequence, { asked, entries: held });
    const request = { sequence, leaseIds: held.map(({ id }) => id), stoppingLeaseIds: stopping.map(({ id }) => id) };
    this.#stream ??= this.#open();
    this.#stream.send(HeartbeatRequest.encode(request).finish());
  }

  #open(): Stream {
    return this.#channel.stream(HEARTBEAT, {
      received: (response) => {
        const decoded = decode(response);
        if (decoded) this.#hear(decoded);
        else this.#stream?.cancel();
      },
      ended: () => {
        this.#stream = undefined;
        this.#unanswered.clear();
        // All are sent on the next stream at once, so that it reports their loss too.
        const again = this.#pulse.now() + RETRY_MS;
        for (const entry of this.#entries.values()) this.#plan(entry, again);
      },
    });
  }

  #hear({ sequence, renewed, lostLeaseIds }: HeartbeatResponse): void {
    const arrived = this.#pulse.now();
    // Sequence 0, an unprompted notice of loss, answers no request.
    const { asked, entries } = this.#unanswered.get(sequence) ?? { asked: arrived, entries: [] };
    this.#unanswered.delete(sequence);
    const grants = new Map(renewed.map((grant) => [grant.id, grant]));
    const news: LeaseNews = { kind: "heartbeat", asked, renewed: [], lostLeaseIds };
    for (const entry of entries) {
      const grant = grants.get(entry.id);
      if (!grant || arrived >= entry.deadline) {
        this.#plan(entry, arrived + RETRY_MS);
        continue;
      }
      const until = deadlineOf(grant, asked, arrived);
      entry.deadline = Math.max(entry.deadline, until);
      entry.ttlMs = Math.max(entry.ttlMs, toMs(grant.expiresIn));
      // Towards max_hold each renewal confirms less, and a third of that would come ever faster.
      const shortestMs = Math.min(RETRY_MS, entry.ttlMs / 3);
      this.#plan(entry, asked + Math.max((until - asked) / 3, shortestMs));
      news.renewed.push({ leaseId: entry.id, until });
    }
    for (const leaseId of lostLeaseIds) {
      // The client orders the same, but its event loop may be blocked.
      const entry = this.#entries.get(leaseId);
      if (!entry) continue;
      entry.deadline = -Infinity;
      this.#plan(entry, arrived);
    }
    if (news.renewed.length > 0 || lostLeaseIds.length > 0) this.#report(news);
  }
}

function decode(response: Uint8Array): HeartbeatResponse | undefined {
  try {
    return HeartbeatResponse.decode(response);
  } catch {
    return undefined;
  }
}
