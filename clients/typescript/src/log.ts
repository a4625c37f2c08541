/** Node prints a warning on stderr, and gives it to listeners of `process.on("warning")`. */
export function warn(code: "LOCKSIDE_LEASE_LOST" | "LOCKSIDE_NO_THREAD", message: string): void {
  process.emitWarning(message, { type: "LocksideWarning", code });
}

/** Quotes text so that it cannot end a line, turn it round or steer a terminal. */
export function quoted(text: string): string {
  const escaped = (character: string): string => `\\u{${(character.codePointAt(0) ?? 0).toString(16)}}`;
  return JSON.stringify(text).replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, escaped);
}
