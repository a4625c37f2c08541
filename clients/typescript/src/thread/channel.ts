// The gRPC channel, whose calls carry bytes.

import * as grpc from "@grpc/grpc-js";

import type { Settings } from "../settings.js";
import { FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS } from "../time.js";
import { compact, type Status } from "./messages.js";

/** A silent server is given up on within twice this. */
const PING_MS = 5000;
const CONNECT_MS = 5000;

const OPTIONS: grpc.ChannelOptions = {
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
};

export interface Listener {
  /** What is sent from now on may reach the server. */
  connected?: () => void;
  received: (response: Uint8Array) => void;
  /** Comes exactly once, and last. */
  ended: (status: Status) => void;
}

export interface Call {
  cancel(): void;
}

export interface Stream extends Call {
  send(request: Uint8Array): void;
}

export class Channel {
  readonly #settings: Settings;
  readonly #closed: () => void;
  #client: grpc.Client | undefined;
  #watchdog: NodeJS.Timeout | undefined;

  /** `closed` is called whenever all connections so far have been given up. */
  constructor(settings: Settings, closed: () => void) {
    this.#settings = settings;
    this.#closed = closed;
  }

  /** Exactly one of `received` and `ended` is called, even after `cancel`. */
  unary(path: string, request: Uint8Array, { received, ended }: Listener): Call {
    return this.#use().makeUnaryRequest(path, toBuffer, compact, request, this.#headers(), (error, response) => {
      if (error) ended(statusOf(error));
      else received(response as Uint8Array);
    });
  }

  /** With `only`, that is the call's one request. */
  stream(path: string, listener: Listener, only?: Uint8Array): Stream {
    const client = this.#use();
    const call = client.makeBidiStreamRequest(path, toBuffer, compact, this.#headers());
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
    call.on("data", (response: Uint8Array) => {
      if (!hasEnded) listener.received(response);
    });
    call.on("error", () => undefined);
    call.on("status", (status: grpc.StatusObject) => {
      hasEnded = true;
      listener.ended(statusOf(status));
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
    this.#watchdog = undefined;
    this.#client?.close();
    this.#client = undefined;
    this.#closed();
  }

  /** grpc-js never gives up on an attempt to connect, so a channel that stays unconnected is replaced. */
  #use(): grpc.Client {
    const client = (this.#client ??= dial(this.#settings));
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
    const { token } = this.#settings;
    const headers = new grpc.Metadata();
    if (token) headers.set("authorization", `Bearer ${token}`);
    return headers;
  }
}

function dial({ server, socketPath, tls }: Settings): grpc.Client {
  const plain = grpc.credentials.createInsecure();
  if (socketPath !== undefined) {
    return new grpc.Client(server, plain, { ...OPTIONS, "grpc.default_authority": "localhost" });
  }
  if (!tls) return new grpc.Client(`dns:${server}`, plain, OPTIONS);
  const [roots, key, chain] = [tls.ca, tls.key, tls.cert].map((pem) => (pem === undefined ? null : Buffer.from(pem)));
  return new grpc.Client(`dns:${server}`, grpc.credentials.createSsl(roots, key, chain), OPTIONS);
}

function toBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

function statusOf({ code, details, metadata }: grpc.StatusObject): Status {
  const [reason] = metadata.get("lockside-reason");
  const [retryMs] = metadata.get("lockside-retry-ms");
  const [holder] = metadata.get("lockside-holder-bin");
  return {
    code,
    message: code === grpc.status.OK ? "the server ended the stream" : details,
    reason: String(reason ?? ""),
    retryMs: Number(retryMs ?? 0),
    holder: Buffer.isBuffer(holder) ? compact(holder) : undefined,
  };
}
