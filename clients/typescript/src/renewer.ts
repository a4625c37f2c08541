import { type Connection, ITEMS_PER_MESSAGE, method, type Stream } from "./connection.js";
import { HeartbeatRequest, HeartbeatResponse, type Lease } from "./gen/lockside/v1/lock.js";
import { Table } from "./table.js";
import { now, RETRY_MS, toMs } from "./time.js";

const HEARTBEAT = method("LockService/Heartbeat", HeartbeatRequest, HeartbeatResponse);

export const TAKEN_AWAY = "the server says that it has ended or was revoked";
export const CLOSED_UNDER = "its client was closed";

/** A lease, as the renewer sees it. */
export interface Renewable {
  /** Moves the deadline on to `until`, and sets the next renewal. */
  plan(until: number, renewAt: number): void;
  lose(why: string): void;
}

/** The end of a lease on this process's clock, however late the message was. */
export function deadlineOf(grant: Lease, asked: number, arrived: number): number {
  // Over a wait of days, the server's clock can gain seconds on this one.
  return asked + Math.min(toMs(grant.elapsed), arrived - asked) + toMs(grant.expiresIn);
}

/**
 * Renews all of a client's leases over one Heartbeat stream. A lease asks again only once it has been
 * answered, which bounds the queues.
 */
export class Renewer {
  readonly #connection: Connection;
  readonly #leases = new Table<string, Renewable>();
  readonly #unanswered = new Map<number, { asked: number; leaseIds: string[] }>();
  #due: string[] = [];
  #sequence = 0;
  #stream: Stream<HeartbeatRequest> | undefined;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  add(id: string, lease: Renewable): void {
    this.#leases.set(id, lease);
  }

  remove(id: string): void {
    this.#leases.delete(id);
  }

  ask(id: string): void {
    if (this.#due.push(id) > 1) return;
    setImmediate(() => {
      this.#flush();
    });
  }

  close(): void {
    for (const lease of this.#leases.values()) lease.lose(CLOSED_UNDER);
    this.#stream?.cancel();
  }

  #flush(): void {
    const due = this.#due.filter((id) => this.#leases.has(id));
    this.#due = [];
    while (due.length > 0) {
      const [leaseIds, sequence] = [due.splice(0, ITEMS_PER_MESSAGE), ++this.#sequence];
      this.#unanswered.set(sequence, { asked: now(), leaseIds });
      (this.#stream ??= this.#open()).send({ leaseIds, sequence });
    }
  }

  #open(): Stream<HeartbeatRequest> {
    return this.#connection.stream(HEARTBEAT, {
      received: (response) => {
        this.#hear(response);
      },
      ended: () => {
        this.#stream = undefined;
        this.#unanswered.clear();
        // All are renewed on the next stream at once, so that it reports their loss too.
        const again = now() + RETRY_MS;
        for (const lease of this.#leases.values()) lease.plan(0, again);
      },
    });
  }

  #hear({ sequence, renewed, lostLeaseIds }: HeartbeatResponse): void {
    for (const id of lostLeaseIds) this.#leases.get(id)?.lose(TAKEN_AWAY);
    // Sequence 0, an unprompted notice of loss, answers no request.
    const request = this.#unanswered.get(sequence);
    if (!request) return;
    this.#unanswered.delete(sequence);
    const { asked, leaseIds } = request;
    const arrived = now();
    const deadlines = new Map(renewed.map((grant) => [grant.id, deadlineOf(grant, asked, arrived)]));
    for (const id of leaseIds) {
      const until = deadlines.get(id);
      this.#leases.get(id)?.plan(until ?? 0, until === undefined ? arrived + RETRY_MS : asked + (until - asked) / 3);
    }
  }
}
