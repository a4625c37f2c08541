import { Connection } from "./connection.js";
import { hasReason, isPassing } from "./failures.js";
import type { ReleaseRequest } from "./gen/lockside/v1/lock.js";
import { Keeper } from "./keeper.js";
import { Link } from "./link.js";
import { type Answer, Pipeline } from "./pipeline.js";
import { race, sleepUntil } from "./race.js";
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
  readonly settings: Settings;
  readonly link: Link;
  readonly connection: Connection;
  readonly pipeline: Pipeline;
  readonly keeper: Keeper;
  readonly #closing = new AbortController();
  readonly #disconnected = new AbortController();
  /** Aborts when `close` begins. */
  readonly closing: AbortSignal = this.#closing.signal;
  /** Aborts once the clean-ups have had their time. */
  readonly disconnected: AbortSignal = this.#disconnected.signal;
  #tasks = 0;

  constructor(settings: Settings) {
    this.settings = settings;
    this.link = new Link(settings, {
      call: (news) => {
        this.connection.hear(news);
      },
      leases: (news, arrived) => {
        this.keeper.hear(news, arrived);
      },
      broken: () => {
        this.connection.endAll();
      },
    });
    this.connection = new Connection(this.link);
    this.pipeline = new Pipeline(this.connection);
    this.keeper = new Keeper(this.link);
  }

  /** Runs a clean-up that its caller need not wait for. It must not reject. */
  async later(task: () => Promise<void>): Promise<void> {
    if (this.#tasks >= MOST_TASKS) return;
    this.#tasks++;
    await task();
    this.#tasks--;
  }

  /** Ends a lease at the server, and tells whether the server says that it had ended already. */
  async release(leaseId: string, deadline: number): Promise<boolean> {
    const request = { leaseId, waiveMinHold: false };
    const patience = now() + RELEASE_PATIENCE_MS;
    const first = this.pipeline.release(request);
    this.#tasks++;
    const answer = await race(first, patience);
    this.#tasks--;
    // Only the first answer tells: a repeat may find the work of an earlier try.
    if (answer && !needsRepeat(answer)) return answer.released === false;
    await race(
      this.later(() => this.#keepReleasing(first, request, deadline)),
      patience,
    );
    return false;
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.keeper.close();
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
    for (let backoff = FIRST_BACKOFF_MS; needsRepeat(answer) && now() < deadline; backoff = nextBackoff(backoff)) {
      await sleepUntil(now() + backoff, this.disconnected);
      answer = await this.pipeline.release(request);
    }
  }
}

/** A server that answers REDIS_DOWN keeps the release, and carries it out when Redis is back. */
function needsRepeat({ error }: Answer): boolean {
  return isPassing(error) && !hasReason(error, "REDIS_DOWN");
}
