import { InvalidError, LeaseLostError } from "./errors.js";
import type { Lease as Grant } from "./gen/lockside/v1/lock.js";
import { HoldLimit } from "./hold-limit.js";
import { CLOSED_UNDER, type Kept, TAKEN_AWAY } from "./keeper.js";
import { quoted, warn } from "./log.js";
import { extend } from "./queries.js";
import type { Session } from "./session.js";
import { now, toMs } from "./time.js";
import type { Lease, LockOptions, Mode, QueryOptions } from "./types.js";
import { checkOptions } from "./validate.js";

const TOO_LATE = "it could not be renewed in time";
const HELD_TOO_LONG = "it has reached its max_hold";
const STUCK = "the event loop stood still for longer than the ttl";
const RELEASED = "it was released";
const DETACHED = "it was detached";

/** What a lease was asked for with. An adopted lease knows none of it. */
export type Terms = Pick<LockOptions, "ttlMs" | "maxHoldMs" | "mode" | "releaseOnExit">;

export class RenewedLease implements Lease, Kept {
  readonly name: string;
  readonly token: bigint;
  /** A secret, which logging a lease must not show. */
  readonly #id: string;
  readonly #session: Session;
  readonly #terms: Terms;
  readonly #limit: HoldLimit;
  #deadline: number;
  /** As asked for, or else the most that the server has confirmed. */
  #ttlMs: number;
  /** When it was last found to be held, which the keeper does several times in a ttl. */
  #lastSeen = now();
  /** Why it ended. Set once and for good. */
  #ending: string | undefined;
  /** Made when first asked for, as it costs more than the rest of a lease. */
  #controller: AbortController | undefined;
  #release: Promise<void> | undefined;

  constructor(session: Session, grant: Grant, deadline: number, terms: Terms) {
    const confirmedMs = toMs(grant.expiresIn);
    this.name = grant.name;
    this.token = BigInt(grant.fencingToken);
    this.#id = grant.id;
    this.#session = session;
    this.#terms = terms;
    this.#limit = new HoldLimit(deadline - confirmedMs, terms.maxHoldMs);
    this.#deadline = deadline;
    this.#ttlMs = terms.ttlMs ?? confirmedMs;
    if (session.closing.aborted) this.lose(CLOSED_UNDER);
    else session.keeper.hold(grant.id, this);
  }

  /** The id with which to re-enter a lease that is held. */
  static idToEnter(lease: Lease, mode: Mode): string {
    if (!(lease instanceof RenewedLease)) throw new InvalidError("within must be a lease");
    lease.check();
    if (lease.#terms.mode === "shared" && mode !== "shared") {
      throw new InvalidError('a shared lease can be re-entered only with mode "shared": an upgrade waits for itself');
    }
    return lease.#id;
  }

  get deadline(): number {
    return this.#deadline;
  }

  get ttlMs(): number {
    return this.#ttlMs;
  }

  get limit(): number {
    return this.#limit.end;
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (!this.isHeld() && !this.#controller.signal.aborted) this.#controller.abort(this.#loss());
    return this.#controller.signal;
  }

  isHeld(): boolean {
    // Renewals and losses may have come while the event loop was blocked.
    if (this.#ending === undefined) this.#session.link.catchUp();
    const time = now();
    if (time >= this.#deadline) this.lose(TOO_LATE);
    else this.#lastSeen = time;
    return this.#ending === undefined;
  }

  check(): void {
    if (!this.isHeld()) throw this.#loss();
  }

  release(): Promise<void> {
    // This comes first, as a loss that it finds calls the signal's listeners, which may release.
    const wasHeld = this.isHeld();
    if (this.#release) return this.#release;
    this.#release = wasHeld ? this.#releaseHeld() : this.#releaseLost();
    this.#session.keeper.drop(this.#id);
    this.#end(RELEASED);
    return this.#release;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  async detach(options: QueryOptions = {}): Promise<string> {
    checkOptions(options, ["waitMs", "signal"]);
    if (this.#terms.releaseOnExit) {
      throw new InvalidError("a lease with releaseOnExit cannot be detached, as it ends with this process");
    }
    this.check();
    try {
      await extend(this.#session, this.#id, options);
    } catch (error) {
      if (error instanceof LeaseLostError) this.lose(TAKEN_AWAY);
      this.check();
      throw error;
    }
    this.check();
    this.#release = Promise.resolve();
    this.#session.keeper.drop(this.#id);
    this.#end(DETACHED);
    return this.#id;
  }

  /** A renewal that comes after the deadline changes nothing: the work may have been stopped. */
  confirm(asked: number, until: number, arrived: number): void {
    if (arrived >= this.#deadline) return;
    this.#limit.noteRenewal(asked, until, this.#deadline);
    this.#deadline = Math.max(this.#deadline, until);
    if (this.#terms.ttlMs === undefined) this.#ttlMs = Math.max(this.#ttlMs, until - arrived);
  }

  lose(why: string): void {
    if (this.#ending !== undefined) return;
    const { keeper, closing } = this.#session;
    const cause = now() < this.#deadline ? why : this.#whyOverdue();
    if (cause === HELD_TOO_LONG || closing.aborted) keeper.drop(this.#id);
    else keeper.markStopping(this.#id, this);
    this.#logLoss(cause);
    this.#end(cause);
  }

  #whyOverdue(): string {
    if (this.#limit.explains(this.#deadline)) return HELD_TOO_LONG;
    return now() - this.#lastSeen > this.#ttlMs ? STUCK : TOO_LATE;
  }

  async #releaseHeld(): Promise<void> {
    const hadEnded = await this.#session.release(this.#id, now() + this.#ttlMs);
    if (!hadEnded) return;
    this.#logLoss(TAKEN_AWAY);
    throw this.#loss(TAKEN_AWAY);
  }

  /** The release frees a lock that is revoked or stopping, but its answer can tell the caller nothing. */
  #releaseLost(): Promise<void> {
    void this.#session.release(this.#id, now() + this.#ttlMs);
    return Promise.reject(this.#loss());
  }

  #end(why: string): void {
    if (this.#ending !== undefined) return;
    this.#ending = why;
    this.#controller?.abort(this.#loss());
  }

  #logLoss(why: string): void {
    warn("LOCKSIDE_LEASE_LOST", `the lease of ${quoted(this.name)} with token ${String(this.token)} is lost: ${why}`);
  }

  #loss(why = this.#ending): LeaseLostError {
    return new LeaseLostError(`the lease of ${quoted(this.name)} is lost: ${String(why)}`);
  }
}
