// Turns gRPC's failures into the library's errors, and says which are worth a repeat.

import { status, type StatusObject } from "@grpc/grpc-js";

import { DeniedError, InvalidError, LeaseLostError, LockHeldError, UnavailableError } from "./errors.js";
import { Holder } from "./gen/lockside/v1/lock.js";
import type { PipelineFailure } from "./gen/lockside/v1/pipeline.js";
import { holderOf } from "./state.js";
import { LONGEST_BACKOFF_MS, toMs } from "./time.js";

export function noAnswer(): Error {
  return new UnavailableError("the server did not answer in time", "NO_ANSWER", LONGEST_BACKOFF_MS);
}

export function closed(): Error {
  return new UnavailableError("the client is closed", "CLOSED");
}

/** Whether the same call may succeed later. */
export function isPassing(error: unknown): boolean {
  return error instanceof UnavailableError && error.retryAfterMs !== undefined;
}

/** Whether a call that was sent and then failed may still have had its effect. */
export function mayHaveActed(error: Error): boolean {
  return error instanceof UnavailableError && error.reason !== "OVERLOADED" && error.reason !== "RECOVERING";
}

export function fromFailure({ code, reason, message, retryDelay, holder }: PipelineFailure): Error {
  // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- The proto has it as a number.
  return classify(code, reason, message, toMs(retryDelay), holder);
}

export function fromStatus({ code, details, metadata }: StatusObject): Error {
  const [reason] = metadata.get("lockside-reason");
  const [retryMs] = metadata.get("lockside-retry-ms");
  const [holder] = metadata.get("lockside-holder-bin");
  const message = code === status.OK ? "the server ended the stream" : details;
  const decoded = Buffer.isBuffer(holder) ? Holder.decode(holder) : undefined;
  return classify(code, String(reason ?? ""), message, Number(retryMs ?? 0), decoded);
}

function classify(code: status, reason: string, message: string, retryMs: number, holder?: Holder): Error {
  switch (code) {
    case status.ABORTED:
      return new LockHeldError(message, holder && holderOf(holder));
    case status.NOT_FOUND:
      return new LeaseLostError(message);
    case status.INVALID_ARGUMENT:
    case status.OUT_OF_RANGE:
    case status.UNIMPLEMENTED:
      return new InvalidError(message);
    case status.UNAUTHENTICATED:
    case status.PERMISSION_DENIED:
      return new DeniedError(message);
    default:
      return reason === "INTERNAL"
        ? new UnavailableError(message, reason)
        : new UnavailableError(message, reason || "UNREACHABLE", retryMs || LONGEST_BACKOFF_MS);
  }
}
