import { performance } from "node:perf_hooks";

import { Calls } from "./calls.js";
import { Channel } from "./channel.js";
import { MOST_UNREAD, type News, type Order, type Orders, type Report, type Start } from "./messages.js";
import { Pulse } from "./pulse.js";
import { Renewer } from "./renewer.js";

/** Carries out one client's orders. `disconnected` is called whenever all connections so far have been given up. */
export function serve({ settings, port, unread }: Start, disconnected: () => void = () => undefined): void {
  const report = (news: News): void => {
    Atomics.add(unread, 0, 1);
    port.postMessage({ posted: performance.now(), news } satisfies Report);
  };
  const pulse = new Pulse();
  const channel = new Channel(settings, disconnected);
  const calls = new Calls(channel, report, () => Atomics.load(unread, 0) > MOST_UNREAD);
  const renewer = new Renewer(channel, pulse, report);

  const obey = (order: Order): void => {
    if ("id" in order) calls.obey(order);
    else renewer.obey(order);
  };
  port.on("message", ({ sent, orders }: Orders) => {
    pulse.hear(sent);
    for (const order of orders) obey(order);
  });
  port.on("close", () => {
    renewer.close();
    calls.close();
    channel.close();
  });
  report({ kind: "started" });
}
