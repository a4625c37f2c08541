/** A renewal that confirms less than this and gains nothing shows that the end is fixed. */
const LAST_STRETCH_MS = 1000;
const LONGEST_SLACK_MS = 500;

/** Tells whether a lease ends because of its max_hold. The server does not say so: it only confirms less and less. */
export class HoldLimit {
  /** A little before max_hold passes. Infinity if that is unset or unknown, as for an adopted lease. */
  readonly end: number;
  #lastAsked: number;
  #isReached = false;

  constructor(granted: number, maxHoldMs = Infinity) {
    // The last deadline falls short of the true end by the time that a request takes.
    const slackMs = Math.min(LONGEST_SLACK_MS, maxHoldMs / 4);
    this.end = granted + maxHoldMs - slackMs;
    this.#lastAsked = granted;
  }

  /** Without a limit, a renewal gains about as much time as has passed since the last. */
  noteRenewal(asked: number, until: number, oldDeadline: number): void {
    const hasGained = until - oldDeadline > (asked - this.#lastAsked) / 2;
    this.#isReached = !hasGained && oldDeadline - asked < LAST_STRETCH_MS;
    this.#lastAsked = asked;
  }

  explains(deadline: number): boolean {
    return this.#isReached || deadline >= this.end;
  }
}
