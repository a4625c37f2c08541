import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

async function freePorts(count: number): Promise<string[]> {
  const listeners = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(listeners.map((listener) => once(listener, "listening")));
  const ports = listeners.map((listener) => String((listener.address() as AddressInfo).port));
  await Promise.all(listeners.map((listener) => once(listener.close(), "close")));
  return ports;
}

/** Starts Redis and a Lockside server on loopback, and gives their addresses. They end with this process. */
export async function startServers(): Promise<{ redis: string; server: string }> {
  const folder = mkdtempSync(join(tmpdir(), "lockside-bench"));
  const children: ChildProcess[] = [];
  process.on("exit", () => {
    for (const child of children) child.kill("SIGKILL");
    rmSync(folder, { recursive: true, force: true });
  });
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
  const start = (program: string, ...args: string[]): void => {
    const child = spawn(program, args, { env: { PATH: process.env.PATH, XDG_STATE_HOME: folder }, stdio: "ignore" });
    children.push(child);
    child.unref();
  };
  const [redisPort = "", serverPort = ""] = await freePorts(2);
  const [redis, server] = [`redis://127.0.0.1:${redisPort}`, `127.0.0.1:${serverPort}`];
  start("redis-server", "--bind", "127.0.0.1", "--port", redisPort, "--save", "", "--dir", folder);
  start(process.env.LOCKSIDE_BIN || "lockside", "serve", "--redis", redis, "--listen", server);
  return { redis, server };
}
