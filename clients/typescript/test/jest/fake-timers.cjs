// ../../check runs this under Jest, against the installed package.

const { Client, LockHeldError } = require("lockside");
const { startServer } = require("lockside/testing");

let server;
beforeAll(async () => {
  server = await startServer();
});
afterAll(() => server.stop());

test("a new client locks, waits and closes under fake timers", async () => {
  jest.useFakeTimers();
  const client = new Client(server.address);
  await client.withLock("fake", async (lease) => {
    await expect(client.lock("fake", { waitMs: 200 })).rejects.toThrow(LockHeldError);
    expect((await client.inspect("fake")).holders[0].token).toBe(lease.token);
  });
  await client.close();
});

test("a lease goes by real time", async () => {
  jest.useFakeTimers();
  const lease = await server.client.lock("real");
  jest.advanceTimersByTime(3_600_000);
  expect(jest.getTimerCount()).toBe(0);
  expect(lease.isHeld()).toBe(true);
  await lease.release();
});

test("the client still works once the timers are real again", async () => {
  jest.useRealTimers();
  expect(await server.client.withLock("again", () => "done")).toBe("done");
});
