import { method } from "./connection.js";
import { LockHeldError } from "./errors.js";
import { closed, isPassing, mayHaveActed, noAnswer } from "./failures.js";
import {
  AcquireAllRequest,
  AcquireAllResponse,
  type AcquireRequest,
  type Lease as Grant,
} from "./gen/lockside/v1/lock.js";
import { RenewedLease } from "./lease.js";
import type { Answer, Try } from "./pipeline.js";
import { race, sleepUntil } from "./race.js";
import { deadlineOf } from "./renewer.js";
import type { Session } from "./session.js";
import { charactersOf } from "./terms.js";
import { FIRST_BACKOFF_MS, FOREVER_MS, nextBackoff, now, RETRY_MS, toDuration, toMs } from "./time.js";
import type { Lease } from "./types.js";

const ACQUIRE_ALL = method("LockService/AcquireAll", AcquireAllRequest, AcquireAllResponse);
/** The server ends a wait, as only it can name the holder. Its answer may be this late. */
const GRACE_MS = 1000;
/** How long to look for a grant that may exist and that nobody holds. */
const CLEAN_UP_PATIENCE_MS = 60_000;

/** One `lock` or `lockAll`, with all of its repeats. */
export class Acquisition {
  readonly #session: Session;
  #requests: AcquireRequest[];
  /** Whether an earlier try may have been granted. */
  #unsure = false;

  constructor(session: Session, requests: AcquireRequest[]) {
    this.#session = session;
    this.#requests = requests;
  }

  async run(waitMs = Infinity, signal?: AbortSignal): Promise<Lease[]> {
    const { closing } = this.#session;
    const end = waitMs < FOREVER_MS ? now() + waitMs : Infinity;
    let error: Error | undefined;
    for (let backoff = FIRST_BACKOFF_MS; !signal?.aborted && !closing.aborted; backoff = nextBackoff(backoff)) {
      const asked = now();
      const open = this.#try(Math.max(0, end - asked));
      const answer = await race(open.answer, end + GRACE_MS, signal, closing);
      if (!answer) {
        this.#abandon(open);
        signal?.throwIfAborted();
        throw this.#session.closing.aborted ? closed() : noAnswer();
      }
      const leases = this.#hold(answer.grants ?? [], asked);
      if (leases) return leases;
      // A repeat renews a grant that came too late to be of use.
      error = answer.error ?? noAnswer();
      this.#note(answer.error ? answer : { unsure: true });
      if (!isPassing(error) || now() >= end) break;
      const again = Math.min(now() + backoff, end);
      await sleepUntil(again, signal, closing);
      if (again === end) break;
    }
    if (this.#unsure) this.#abandon();
    signal?.throwIfAborted();
    throw error && !closing.aborted ? error : closed();
  }

  #try(waitMs: number): Try {
    const [requests, wait] = [this.#requests, toDuration(waitMs)];
    if (requests[0] && requests.length === 1) {
      return this.#session.pipeline.acquire({ ...requests[0], wait }, charactersOf(requests[0]));
    }
    const { outcome, cancel } = this.#session.connection.unary(ACQUIRE_ALL, { requests, wait });
    const answer = outcome.then((got) =>
      got.error ? { error: got.error, unsure: mayHaveActed(got.error) } : { grants: got.response.leases },
    );
    return { answer, cancel };
  }

  /** Takes in a failure. A refusal settles the doubt, as the secret would have got its lease back. */
  #note({ error, unsure }: Answer): void {
    this.#unsure = unsure === true || (this.#unsure && !(error instanceof LockHeldError));
  }

  /** Starts to renew the grants, if all are there and still running. */
  #hold(grants: Grant[], asked: number): Lease[] | undefined {
    const arrived = now();
    if (grants.length !== this.#requests.length) return undefined;
    if (grants.some((grant) => deadlineOf(grant, asked, arrived) <= arrived)) return undefined;
    return grants.map((grant) => new RenewedLease(this.#session, grant, deadlineOf(grant, asked, arrived), arrived));
  }

  /** Leaves the queue, and releases in the background whatever was granted or may have been. */
  #abandon(open?: Try): void {
    const session = this.#session;
    const patience = now() + CLEAN_UP_PATIENCE_MS;
    open?.cancel();
    // The repeat may take a lock that is free, and must not keep it.
    this.#requests = this.#requests.map((request) => ({ ...request, minHold: undefined }));
    void session.later(async () => {
      for (; !session.disconnected.aborted && now() < patience; open = undefined) {
        open ??= this.#try(0);
        // Every try is answered, at the latest when its connection is given up.
        const answer = await race(open.answer, Infinity, session.disconnected);
        if (!answer) {
          open.cancel();
          return;
        }
        await Promise.all(
          (answer.grants ?? []).map((grant) =>
            session.release({ leaseId: grant.id, waiveMinHold: true }, now() + toMs(grant.expiresIn)),
          ),
        );
        this.#note(answer);
        if (!this.#unsure || !isPassing(answer.error)) return;
        await sleepUntil(now() + RETRY_MS, session.disconnected);
      }
    });
  }
}
