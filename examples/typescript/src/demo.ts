// Holds a lock until it is lost, or increments a counter under it.

import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { LockServiceClient } from "./gen/lockside/v1/LockService";
import { connect, LeaseLost, withLock } from "./lockside";

const PROTO_DIR = join(__dirname, "../../../proto");
const USAGE = `usage: demo SERVER LOCK hold
       demo SERVER LOCK count FILE TIMES`;

async function hold(client: LockServiceClient, name: string): Promise<void> {
  await withLock(client, { name, waitMs: 300_000 }, async ({ token, signal }) => {
    console.log(`holding ${token.toString()}`);
    await once(signal, "abort");
    console.log("lost");
  });
}

async function increment(client: LockServiceClient, name: string, file: string): Promise<void> {
  await withLock(client, { name, waitMs: 300_000 }, async (lease) => {
    const value = Number(await readFile(file, { encoding: "utf8", signal: lease.signal }));
    lease.check();
    await writeFile(file, String(value + 1));
  });
}

async function main([server, name, command, file, times]: string[]): Promise<void> {
  if (server && name && command === "hold") {
    await hold(connect(server, PROTO_DIR), name);
  } else if (server && name && command === "count" && file && times) {
    const client = connect(server, PROTO_DIR);
    for (let i = 0; i < Number(times); i++) await increment(client, name, file);
  } else {
    console.error(USAGE);
    process.exitCode = 1;
  }
}

main(process.argv.slice(2)).catch((error: unknown) => {
  if (!(error instanceof LeaseLost)) throw error;
  process.exitCode = 74;
});
