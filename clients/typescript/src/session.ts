import { Connection } from "./connection.js";
import { isPassing } from "./failures.js";
import type { ReleaseRequest } from "./gen/lockside/v1/lock.js";
import { type Answer, Pipeline } from "./pipeline.js";
import { race, sleepUntil } from "./race.js";
import { Renewer } from "./renewer.js";
import type { Settings } from "./settings.js";
import { FIRST_BACKOFF_MS, nextBackoff, now } from "./time.js";

/** How long a release waits for the server before it goes on in the background. */
const RELEASE_PATIENCE_MS = 2000;
/** How long closing waits for releases and clean-ups. */
const CLOSE_PATIENCE_MS = 1000;
/** Past this many clean-ups, a lease that nobody holds is left to run out. */
const MOST_TASKS = 100_000;

/** What a client's calls and leases share, and the work that goes on after its caller has left. */
export class Session {
  readonly connection: Connection;
  readonly pipeline: Pipeline;
  readonly renewer: Renewer;
  readonly owner: string;
  readonly #closing = new AbortController();
  readonly #disconnected = new AbortController();
  /** Aborts when `close` begins. */
  readonly closing: AbortSignal = this.#closing.signal;
  /** Aborts once the clean-ups have had their time. */
  readonly disconnected: AbortSignal = this.#disconnected.signal;
  #tasks = 0;

  constructor(settings: Settings) {
    this.connection = new Connection(settings);
    this.pipeline = new Pipeline(this.connection);
    this.renewer = new Renewer(this.connection);
    this.owner = settings.owner;
  }

  /** Runs a clean-up that its caller need not wait for. It must not reject. */
  async later(task: () => Promise<void>): Promise<void> {
    if (this.#tasks >= MOST_TASKS) return;
    this.#tasks++;
    await task();
    this.#tasks--;
  }

  /** Ends a lease at the server, and tells whether the server says that it had ended already. */
  async release(request: ReleaseRequest, deadline: number): Promise<boolean> {
    const patience = now() + RELEASE_PATIENCE_MS;
    const first = this.pipeline.release(request);
    this.#tasks++;
    const answer = await race(first, patience);
    this.#tasks--;
    // Only the first answer tells: a repeat may find the work of an earlier try.
    if (answer && !isPassing(answer.error)) return answer.released === false;
    await race(
      this.later(() => this.#keepReleasing(first, request, deadline)),
      patience,
    );
    return false;
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.renewer.close();
    // The first turn lets the open calls start their clean-ups.
    const patience = now() + CLOSE_PATIENCE_MS;
    do await sleepUntil(now() + 1);
    while (this.#tasks > 0 && now() < patience);
    this.#disconnected.abort();
    this.pipeline.close();
    this.connection.close();
  }

  async #keepReleasing(first: Promise<Answer>, request: ReleaseRequest, deadline: number): Promise<void> {
    let answer = await first;
    for (let backoff = FIRST_BACKOFF_MS; isPassing(answer.error) && now() < deadline; backoff = nextBackoff(backoff)) {
      await sleepUntil(now() + backoff, this.disconnected);
      answer = await this.pipeline.release(request);
    }
  }
}
