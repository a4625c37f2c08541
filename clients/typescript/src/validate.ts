// Checks of arguments, for callers without a type checker too.

import { InvalidError } from "./errors.js";

/** Far above the server's limits, whose refusal is more exact. */
export const LONGEST_TEXT = 16 * 1024;

export function checkText(what: string, text: unknown): void {
  if (typeof text !== "string") throw new InvalidError(`${what} must be a string, not ${typeof text}`);
  // The server would end the stream that all calls share.
  if (text.length > LONGEST_TEXT) throw new InvalidError(`${what} is far too long`);
  // UTF-8 would make different names the same.
  if (!text.isWellFormed()) throw new InvalidError(`${what} has a lone surrogate`);
}

export function checkMs(what: string, ms: unknown): void {
  if (ms !== undefined && !(typeof ms === "number" && ms >= 0)) {
    throw new InvalidError(`${what} must be a number of milliseconds, 0 or more`);
  }
}

export function checkFlag(what: string, flag: unknown): void {
  if (flag !== undefined && typeof flag !== "boolean") throw new InvalidError(`${what} must be true or false`);
}

/** A misspelt `waitMs` would otherwise wait for ever. */
export function checkOptions(options: unknown, known: readonly string[]): void {
  if (typeof options !== "object" || options === null || options instanceof AbortSignal) {
    throw new InvalidError(`the options must be an object with any of ${known.join(", ")}`);
  }
  for (const key of Object.keys(options)) {
    if (!known.includes(key)) throw new InvalidError(`unknown option ${key}; there are ${known.join(", ")}`);
  }
  const { signal, waitMs } = options as { signal?: Partial<AbortSignal> | null; waitMs?: unknown };
  if (signal !== undefined && typeof signal?.throwIfAborted !== "function") {
    throw new InvalidError("signal must be an AbortSignal");
  }
  checkMs("waitMs", waitMs);
}
