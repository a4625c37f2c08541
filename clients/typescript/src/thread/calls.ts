import type { Call, Channel, Stream } from "./channel.js";
import type { CallNews, CallOrder, Status } from "./messages.js";

/** Makes the calls that the client orders, and reports what becomes of them. */
export class Calls {
  readonly #channel: Channel;
  readonly #report: (news: CallNews) => void;
  readonly #isBehind: () => boolean;
  readonly #open = new Map<number, Call & Partial<Stream>>();

  /** `isBehind` tells whether the client has too many reports to read. */
  constructor(channel: Channel, report: (news: CallNews) => void, isBehind: () => boolean) {
    this.#channel = channel;
    this.#report = report;
    this.#isBehind = isBehind;
  }

  obey(order: CallOrder): void {
    switch (order.kind) {
      case "unary":
        this.#open.set(order.id, this.#unary(order.id, order.path, order.request));
        break;
      case "open":
        this.#open.set(order.id, this.#stream(order.id, order.path, order.only));
        break;
      case "send":
        this.#open.get(order.id)?.send?.(order.request);
        break;
      case "cancel":
        this.#open.get(order.id)?.cancel();
        break;
    }
  }

  close(): void {
    for (const call of this.#open.values()) call.cancel();
  }

  #unary(id: number, path: string, request: Uint8Array): Call {
    return this.#channel.unary(path, request, {
      received: (response) => {
        this.#open.delete(id);
        this.#report({ kind: "answered", id, response });
      },
      ended: (status) => {
        this.#end(id, status);
      },
    });
  }

  #stream(id: number, path: string, only: Uint8Array | undefined): Stream {
    const connected = (): void => {
      this.#report({ kind: "connected", id });
    };
    const received = (response: Uint8Array): void => {
      this.#report({ kind: "received", id, response });
      // To the client this is a broken stream, which it opens again once it has caught up.
      if (this.#isBehind()) this.#open.get(id)?.cancel();
    };
    const ended = (status: Status): void => {
      this.#end(id, status);
    };
    return this.#channel.stream(path, { connected, received, ended }, only);
  }

  #end(id: number, status: Status): void {
    this.#open.delete(id);
    this.#report({ kind: "ended", id, status });
  }
}
