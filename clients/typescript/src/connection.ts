// The gRPC channel, and the calls that can be made on it.

import { X509Certificate } from "node:crypto";

import * as grpc from "@grpc/grpc-js";

import { InvalidError } from "./errors.js";
import { fromStatus } from "./failures.js";
import type { Settings } from "./settings.js";
import { FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS } from "./time.js";
import type { TlsOptions } from "./types.js";

/** The server's limit on the calls or leases in one message. */
export const ITEMS_PER_MESSAGE = 1000;
/** A silent server is given up on within twice this. */
const PING_MS = 5000;
const CONNECT_MS = 5000;

export interface Method<Request, Response> {
  path: string;
  encode: (request: Request) => Buffer;
  decode: (bytes: Buffer) => Response;
}

export function method<Request, Response>(
  path: string,
  request: { encode(message: Request): { finish(): Uint8Array } },
  response: { decode(bytes: Uint8Array): Response },
): Method<Request, Response> {
  return {
    path: `/lockside.v1.${path}`,
    encode(message) {
      const bytes = request.encode(message).finish();
      return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    },
    decode: (bytes) => response.decode(bytes),
  };
}

export type Outcome<Response> = { response: Response; error?: undefined } | { error: Error };

export interface Listener<Response> {
  /** What is sent from now on may reach the server. */
  connected?: () => void;
  received: (response: Response) => void;
  /** Comes exactly once, and last. */
  ended: (error: Error) => void;
}

export interface Stream<Request> {
  send(request: Request): void;
  cancel(): void;
}

export class Connection {
  readonly #dial: () => grpc.Client;
  readonly #token: string | undefined;
  #client: grpc.Client | undefined;
  #watchdog: NodeJS.Timeout | undefined;

  constructor({ server, tls, token }: Settings) {
    const isUnix = /^unix:./.test(server);
    const port = Number(/^(?:[^\s:/@[\]]+|\[[\da-f:.]+\]):(\d+)$/i.exec(server)?.[1]);
    if (!isUnix && !(port > 0 && port < 65536)) {
      throw new InvalidError(`the server's address must be HOST:PORT or unix:PATH, not ${JSON.stringify(server)}`);
    }
    const credentials = tls && !isUnix ? secure(tls) : grpc.credentials.createInsecure();
    this.#token = token;
    this.#dial = () =>
      new grpc.Client(isUnix ? server : `dns:${server}`, credentials, {
        ...(isUnix && { "grpc.default_authority": "localhost" }),
        // The default back-off grows to two minutes, which outlasts a lease.
        "grpc.initial_reconnect_backoff_ms": FIRST_BACKOFF_MS,
        "grpc.max_reconnect_backoff_ms": LONGEST_BACKOFF_MS,
        "grpc.dns_min_time_between_resolutions_ms": LONGEST_BACKOFF_MS,
        "grpc.keepalive_time_ms": PING_MS,
        "grpc.keepalive_timeout_ms": PING_MS,
        "grpc.use_local_subchannel_pool": 1,
        "grpc.service_config_disable_resolution": 1,
        "grpc.enable_http_proxy": 0,
        "grpc.enable_retries": 0,
        "grpc.enable_channelz": 0,
      });
  }

  /** The outcome comes even after `cancel`. */
  unary<Request, Response>(
    { path, encode, decode }: Method<Request, Response>,
    request: Request,
  ): { outcome: Promise<Outcome<Response>>; cancel: () => void } {
    let call: grpc.ClientUnaryCall;
    const outcome = new Promise<Outcome<Response>>((resolve) => {
      call = this.#use().makeUnaryRequest(path, encode, decode, request, this.#headers(), (error, response) => {
        resolve(error ? { error: fromStatus(error) } : { response: response as Response });
      });
    });
    return {
      outcome,
      cancel() {
        call.cancel();
      },
    };
  }

  /** With `only`, that is the call's one request. */
  stream<Request, Response>(
    { path, encode, decode }: Method<Request, Response>,
    listener: Listener<Response>,
    only?: Request,
  ): Stream<Request> {
    const client = this.#use();
    const call = client.makeBidiStreamRequest(path, encode, decode, this.#headers());
    let hasEnded = false;
    // The response's headers would not do, as a proxy may keep them back until there is a message.
    const awaitReady = (): void => {
      const state = client.getChannel().getConnectivityState(false);
      if (hasEnded || state === grpc.connectivityState.SHUTDOWN) return;
      if (state === grpc.connectivityState.READY) listener.connected?.();
      else client.getChannel().watchConnectivityState(state, Infinity, awaitReady);
    };
    if (listener.connected) awaitReady();
    // A message that is dropped after the end is like one that the network lost.
    call.on("data", (response: Response) => {
      if (!hasEnded) listener.received(response);
    });
    call.on("error", () => undefined);
    call.on("status", (status: grpc.StatusObject) => {
      hasEnded = true;
      listener.ended(fromStatus(status));
    });
    if (only) call.end(only);
    return {
      send: (request) => call.write(request),
      cancel() {
        call.cancel();
      },
    };
  }

  close(): void {
    clearTimeout(this.#watchdog);
    this.#client?.close();
    this.#client = this.#watchdog = undefined;
  }

  /** grpc-js never gives up on an attempt to connect, so a channel that stays unconnected is replaced. */
  #use(): grpc.Client {
    const client = (this.#client ??= this.#dial());
    const isReady = (): boolean => client.getChannel().getConnectivityState(false) === grpc.connectivityState.READY;
    if (isReady()) {
      clearTimeout(this.#watchdog);
      this.#watchdog = undefined;
    } else {
      this.#watchdog ??= setTimeout(() => {
        this.#watchdog = undefined;
        if (!isReady()) this.close();
      }, CONNECT_MS).unref();
    }
    return client;
  }

  #headers(): grpc.Metadata {
    const headers = new grpc.Metadata();
    if (this.#token) headers.set("authorization", `Bearer ${this.#token}`);
    return headers;
  }
}

function secure({ ca, cert, key }: TlsOptions): grpc.ChannelCredentials {
  try {
    // Node takes any text as a CA, and then trusts nobody.
    if (ca !== undefined) new X509Certificate(ca);
    const [roots, privateKey, chain] = [ca, key, cert].map((pem) => (pem === undefined ? null : Buffer.from(pem)));
    return grpc.credentials.createSsl(roots, privateKey, chain);
  } catch (error) {
    throw new InvalidError(`the TLS settings are not usable: ${(error as Error).message}`);
  }
}
