import { performance } from "node:perf_hooks";

/** What the thread knows of its client's clock and event loop, from the time on each of the client's messages. */
export class Pulse {
  #offset = -Infinity;
  #heard = -Infinity;

  hear(sent: number): void {
    this.#heard = performance.now();
    this.#offset = Math.max(this.#offset, sent - this.#heard);
  }

  /** Never ahead of the client's `now()`, as a message takes time. So a deadline that is counted from it is safe. */
  now(): number {
    return performance.now() + this.#offset;
  }

  /** How long the client's event loop has not been heard from. */
  silenceMs(): number {
    return performance.now() - this.#heard;
  }
}
