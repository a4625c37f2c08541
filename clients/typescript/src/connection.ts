// The calls that a client can make, as its event loop sees them.

import { UnavailableError } from "./errors.js";
import { closed, InternalErrors, unreachable } from "./failures.js";
import type { Link } from "./link.js";
import { type CallNews, compact } from "./thread/messages.js";

export interface Method<Request, Response> {
  path: string;
  encode: (request: Request) => Uint8Array;
  decode: (bytes: Uint8Array) => Response;
}

export function method<Request, Response>(
  path: string,
  request: { encode(message: Request): { finish(): Uint8Array } },
  response: { decode(bytes: Uint8Array): Response },
): Method<Request, Response> {
  return {
    path: `/lockside.v1.${path}`,
    encode: (message) => compact(request.encode(message).finish()),
    decode: (bytes) => response.decode(bytes),
  };
}

export type Outcome<Response> = { response: Response; error?: undefined } | { error: Error };

export interface Listener<Response> {
  /** What is sent from now on may reach the server. */
  connected?: () => void;
  received: (response: Response) => void;
  /** Comes at most once, and last. Only a unary call that succeeds goes without it. */
  ended: (error: Error) => void;
}

export interface Stream<Request> {
  send(request: Request): void;
  cancel(): void;
}

export class Connection {
  readonly #link: Link;
  readonly #open = new Map<number, Listener<Uint8Array>>();
  readonly #internalErrors = new InternalErrors();
  #lastId = 0;
  #isClosed = false;

  constructor(link: Link) {
    this.#link = link;
  }

  /** The outcome comes even after `cancel`. */
  unary<Request, Response>(
    { path, encode, decode }: Method<Request, Response>,
    request: Request,
  ): { outcome: Promise<Outcome<Response>>; cancel: () => void } {
    const id = ++this.#lastId;
    const outcome = new Promise<Outcome<Response>>((resolve) => {
      this.#add(id, decode, {
        received(response) {
          resolve({ response });
        },
        ended(error) {
          resolve({ error });
        },
      });
    });
    this.#link.post({ kind: "unary", id, path, request: encode(request) });
    return {
      outcome,
      cancel: () => {
        this.#cancel(id);
      },
    };
  }

  /** With `only`, that is the call's one request. */
  stream<Request, Response>(
    { path, encode, decode }: Method<Request, Response>,
    listener: Listener<Response>,
    only?: Request,
  ): Stream<Request> {
    const id = ++this.#lastId;
    this.#add(id, decode, listener);
    this.#link.post({ kind: "open", id, path, only: only === undefined ? undefined : encode(only) });
    return {
      send: (request) => {
        this.#link.post({ kind: "send", id, request: encode(request) });
      },
      cancel: () => {
        this.#cancel(id);
      },
    };
  }

  hear(news: CallNews): void {
    switch (news.kind) {
      case "connected":
        this.#open.get(news.id)?.connected?.();
        break;
      case "received":
        this.#open.get(news.id)?.received(news.response);
        break;
      case "answered":
        this.#open.get(news.id)?.received(news.response);
        this.#remove(news.id);
        break;
      case "ended":
        this.#remove(news.id)?.ended(this.#internalErrors.errorOf(news.status));
        break;
    }
  }

  /** Ends the calls of a thread that is gone. */
  endAll(): void {
    for (const id of [...this.#open.keys()]) {
      this.#remove(id)?.ended(this.#isClosed ? closed() : unreachable("the client's thread has failed"));
    }
  }

  close(): void {
    this.#isClosed = true;
    this.#link.close();
  }

  #add<Response>(id: number, decode: (bytes: Uint8Array) => Response, listener: Listener<Response>): void {
    const received = (bytes: Uint8Array): void => {
      let response: Response;
      try {
        response = decode(bytes);
      } catch (error) {
        this.#cancel(id);
        this.#remove(id)?.ended(new UnavailableError(`the server's answer is damaged: ${String(error)}`, "INTERNAL"));
        return;
      }
      listener.received(response);
    };
    this.#open.set(id, { ...listener, received });
    this.#link.keepProcessRunning(true);
  }

  #remove(id: number): Listener<Uint8Array> | undefined {
    const listener = this.#open.get(id);
    this.#open.delete(id);
    if (listener && this.#open.size === 0) this.#link.keepProcessRunning(false);
    return listener;
  }

  #cancel(id: number): void {
    if (this.#open.has(id)) this.#link.post({ kind: "cancel", id });
  }
}
