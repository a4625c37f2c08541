export { Client } from "./client.js";
export { DeniedError, InvalidError, LeaseLostError, LockHeldError, LocksideError, UnavailableError } from "./errors.js";
export type * from "./types.js";
