import { InvalidError, LeaseLostError } from "./errors.js";
import type { Lease as Grant } from "./gen/lockside/v1/lock.js";
import { CLOSED_UNDER, TAKEN_AWAY } from "./renewer.js";
import type { Session } from "./session.js";
import { now } from "./time.js";
import type { Lease } from "./types.js";

/** The first renewal comes early, as only then does the server report a loss unasked. */
const FIRST_RENEWAL_MS = 100;
/** Leases that are due this close together share a request. */
const SLOT_MS = 10;
/** Timers may stand still during a suspend, so a lease reads the clock at least this often. */
const LONGEST_NAP_MS = 1000;

export class RenewedLease implements Lease {
  readonly name: string;
  readonly token: bigint;
  /** A secret, which logging a lease must not show. */
  readonly #id: string;
  readonly #session: Session;
  #deadline: number;
  /** Infinity while a renewal is on its way. */
  #renewAt = Infinity;
  #timer: NodeJS.Timeout | undefined;
  /** Why it ended. Set once and for good. */
  #ending: string | undefined;
  /** Made when first asked for, as it costs more than the rest of a lease. */
  #controller: AbortController | undefined;
  #release: Promise<void> | undefined;

  constructor(session: Session, grant: Grant, deadline: number, arrived: number) {
    this.name = grant.name;
    this.token = BigInt(grant.fencingToken);
    this.#id = grant.id;
    this.#session = session;
    this.#deadline = deadline;
    session.renewer.add(grant.id, this);
    this.plan(deadline, arrived + Math.min(FIRST_RENEWAL_MS, (deadline - arrived) / 3));
    if (session.closing.aborted) this.lose(CLOSED_UNDER);
  }

  /** The id with which to re-enter a lease that is held. */
  static idOf(lease: Lease): string {
    if (!(lease instanceof RenewedLease)) throw new InvalidError("within must be a lease");
    lease.check();
    return lease.#id;
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (!this.isHeld() && !this.#controller.signal.aborted) this.#controller.abort(this.#loss());
    return this.#controller.signal;
  }

  isHeld(): boolean {
    return this.#isHeldAt(now());
  }

  check(): void {
    if (!this.isHeld()) throw this.#loss();
  }

  release(): Promise<void> {
    if (this.#release) return this.#release;
    const wasHeld = this.isHeld();
    // A listener of the signal may have called this meanwhile.
    this.#release ??= this.#session
      .release({ leaseId: this.#id, waiveMinHold: false }, this.#deadline)
      .then((hadEnded) => {
        if (!wasHeld) throw this.#loss();
        if (hadEnded) throw this.#loss(TAKEN_AWAY);
      });
    this.lose("it was released");
    return this.#release;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  /** A renewal that comes after the deadline changes nothing: the work may have been stopped. */
  plan(until: number, renewAt: number): void {
    const time = now();
    if (!this.#isHeldAt(time)) return;
    this.#deadline = Math.max(this.#deadline, until);
    this.#renewAt = renewAt - (renewAt % SLOT_MS);
    this.#nap(time);
  }

  lose(why: string): void {
    if (this.#ending !== undefined) return;
    this.#ending = why;
    clearTimeout(this.#timer);
    this.#session.renewer.remove(this.#id);
    this.#controller?.abort(this.#loss());
  }

  #isHeldAt(time: number): boolean {
    if (time >= this.#deadline) this.lose("it could not be renewed in time");
    return this.#ending === undefined;
  }

  #loss(why = this.#ending): LeaseLostError {
    return new LeaseLostError(`the lease of ${JSON.stringify(this.name)} is lost: ${String(why)}`);
  }

  #nap(time: number): void {
    clearTimeout(this.#timer);
    const delay = Math.min(this.#deadline - time, this.#renewAt - time, LONGEST_NAP_MS);
    this.#timer = setTimeout(RenewedLease.#tick, Math.max(1, Math.ceil(delay)), this);
  }

  static readonly #tick = (lease: RenewedLease): void => {
    const time = now();
    if (!lease.#isHeldAt(time)) return;
    if (time >= lease.#renewAt) {
      lease.#renewAt = Infinity;
      lease.#session.renewer.ask(lease.#id);
    }
    lease.#nap(time);
  };
}
