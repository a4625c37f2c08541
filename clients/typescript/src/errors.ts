import type { Holder } from "./types.js";

/** The base of every error of this library. An aborted call rejects with its signal's reason instead. */
export class LocksideError extends Error {
  override name = "LocksideError";
}

/** Someone else had the lock for as long as the call waited. */
export class LockHeldError extends LocksideError {
  override name = "LockHeldError";

  constructor(
    message: string,
    /** One of the holders, unless the lock is just passing to a waiter. */
    readonly holder?: Holder,
  ) {
    super(message);
  }
}

/** The lease has ended, was revoked, reached its `maxHoldMs`, or could not be renewed in time. */
export class LeaseLostError extends LocksideError {
  override name = "LeaseLostError";
}

/** The service could not answer in time. */
export class UnavailableError extends LocksideError {
  override name = "UnavailableError";

  constructor(
    message: string,
    /**
     * The server's (REDIS_DOWN, RECOVERING, SHUTTING_DOWN, OVERLOADED or INTERNAL) or the library's own
     * (UNREACHABLE, NO_ANSWER or CLOSED).
     */
    readonly reason: string,
    /** When another try may succeed, unless waiting will not help. */
    readonly retryAfterMs?: number,
  ) {
    super(message);
  }
}

/** The credentials are wrong, or do not allow the call. */
export class DeniedError extends LocksideError {
  override name = "DeniedError";
}

/** An argument or a setting is wrong. The message names it. */
export class InvalidError extends LocksideError {
  override name = "InvalidError";
}
