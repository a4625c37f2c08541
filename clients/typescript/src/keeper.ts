import { Alarm } from "./alarm.js";
import type { Link } from "./link.js";
import { Table } from "./table.js";
import type { LeaseNews } from "./thread/messages.js";
import { now, paceOf } from "./time.js";

export const TAKEN_AWAY = "the server says that it has ended or was revoked";
export const CLOSED_UNDER = "its client was closed";

/** A lease, as the keeper sees it. */
export interface Kept {
  readonly deadline: number;
  readonly ttlMs: number;
  /** When its max_hold passes. */
  readonly limit: number;
  /** Loses the lease if its deadline has passed. */
  isHeld(): boolean;
  /** Takes in a renewal. It runs none of the user's code. */
  confirm(asked: number, until: number, arrived: number): void;
  lose(why: string): void;
}

/** A lost lease whose work may still be running. */
interface Stopping {
  id: string;
  /** Weak, as nobody can release a lease that the program has dropped. */
  lease: WeakRef<Kept>;
}

/** Watches the deadlines of a client's leases, and tells the thread which to renew and which are stopping. */
export class Keeper {
  readonly #link: Link;
  readonly #held = new Table<string, Kept>();
  readonly #stopping = new Table<string, Stopping>();
  readonly #alarm = new Alarm(now, () => {
    this.#review();
  });

  constructor(link: Link) {
    this.#link = link;
  }

  holds(id: string): boolean {
    return this.#held.has(id);
  }

  /** The thread knows of the lease before its caller does, who may block the event loop at once. */
  hold(id: string, lease: Kept): void {
    this.#stopping.delete(id);
    this.#held.set(id, lease);
    this.#keep(id, lease, lease.deadline);
    this.#watch(lease, lease.deadline);
  }

  /** Asks the server to keep others out until the lease is dropped. */
  markStopping(id: string, lease: Kept): void {
    this.#held.delete(id);
    this.#stopping.set(id, { id, lease: new WeakRef(lease) });
    this.#keep(id, lease, -Infinity);
    this.#watch(lease);
  }

  drop(id: string): void {
    this.#held.delete(id);
    this.#stopping.delete(id);
    this.#link.postSoon({ kind: "drop", leaseId: id });
  }

  hear({ asked, renewed, lostLeaseIds }: LeaseNews, arrived: number): void {
    // The renewals come first, as a listener of a loss may check another lease.
    for (const { leaseId, until } of renewed) this.#held.get(leaseId)?.confirm(asked, until, arrived);
    for (const id of lostLeaseIds) this.#held.get(id)?.lose(TAKEN_AWAY);
  }

  close(): void {
    for (const lease of this.#held.values()) lease.lose(CLOSED_UNDER);
    for (const { id } of this.#stopping.values()) this.drop(id);
    this.#alarm.clear();
  }

  #keep(leaseId: string, { ttlMs, limit }: Kept, deadline: number): void {
    this.#link.post({ kind: "keep", leaseId, ttlMs, deadline, limit });
  }

  /** Each review also shows the thread that the event loop is running, so there are several in a ttl. */
  #watch(lease: Kept, deadline = Infinity): void {
    this.#alarm.ringBy(Math.min(deadline, now() + paceOf(lease.ttlMs)));
  }

  #review(): void {
    this.#link.catchUp();
    for (const lease of this.#held.values()) {
      if (lease.isHeld()) this.#watch(lease, lease.deadline);
    }
    for (const stopping of this.#stopping.values()) {
      const lease = stopping.lease.deref();
      if (lease) this.#watch(lease);
      else this.drop(stopping.id);
    }
  }
}
