// A client's end of its thread, which runs gRPC and the renewals.
//
// On the program's own event loop they would fail in three ways. A renewal takes three turns of the loop, so work
// in steps would starve it. grpc-js hangs under fake timers. And it cannot call off an attempt to connect, which
// keeps the process running.

import { accessSync } from "node:fs";
import { join } from "node:path";
import { performance } from "node:perf_hooks";
import { MessageChannel, type MessagePort, receiveMessageOnPort, Worker } from "node:worker_threads";

import { warn } from "./log.js";
import { race } from "./race.js";
import type { Settings } from "./settings.js";
import type { CallNews, LeaseNews, Order, Orders, Report, Start } from "./thread/messages.js";
import type * as serving from "./thread/serve.js";
import { now } from "./time.js";
import { timers } from "./timers.js";

const START_PATIENCE_MS = 10_000;
/** Below a third of the shortest ttl. */
const PULSE_MS = 25;

export interface LinkListener {
  call: (news: CallNews) => void;
  /** `arrived` is no earlier than the news reached the thread. */
  leases: (news: LeaseNews, arrived: number) => void;
  /** The thread has ended, and its calls with it. */
  broken: () => void;
}

/** One run of the thread's program. */
interface Run {
  port: MessagePort;
  unread: Int32Array;
  worker: Worker | undefined;
  /** The shortest time that a report has seemed to take, which is at least the difference of the two clocks. */
  leastLag: number;
}

export class Link {
  readonly #settings: Settings;
  readonly #listener: LinkListener;
  readonly #started = new AbortController();
  #run: Run | undefined;
  #outbox: Order[] = [];
  #lastSent = -Infinity;
  #willFlush = false;
  #hasThreadFailed = false;
  #isClosed = false;

  constructor(settings: Settings, listener: LinkListener) {
    this.#settings = settings;
    this.#listener = listener;
  }

  get hasStarted(): boolean {
    return this.#started.signal.aborted;
  }

  /** Waits until the thread has loaded its code, so that a call does not take that time for the server's silence. */
  async start(...signals: (AbortSignal | undefined)[]): Promise<void> {
    if (this.#isClosed) return;
    this.#run ??= this.#launch();
    await race(undefined, now() + START_PATIENCE_MS, this.#started.signal, ...signals);
  }

  /** The order leaves before any promise that is settled after this call has its effect. */
  post(order: Order): void {
    this.#outbox.push(order);
    if (this.#willFlush) return;
    this.#willFlush = true;
    void Promise.resolve().then(() => {
      this.#willFlush = false;
      this.#flush();
    });
  }

  /** The order leaves with the next one, or else in this turn of the event loop. */
  postSoon(order: Order): void {
    if (this.#outbox.push(order) > 1) return;
    timers.setImmediate(() => {
      if (this.#outbox.length > 0) this.#flush();
    });
  }

  /** Reads the reports that are waiting, and shows the thread that the program is running. It needs no event loop. */
  catchUp(): void {
    const run = this.#run;
    if (!run) return;
    for (let left = Atomics.load(run.unread, 0); left > 0; left--) {
      const next = receiveMessageOnPort(run.port);
      if (!next) break;
      this.#read(run, next.message as Report);
    }
    if (now() - this.#lastSent > PULSE_MS) this.#flush();
  }

  keepProcessRunning(isWanted: boolean): void {
    if (this.#isClosed) return;
    if (isWanted) {
      this.#run ??= this.#launch();
      this.#run.port.ref();
    } else {
      this.#run?.port.unref();
    }
  }

  close(): void {
    this.#isClosed = true;
    this.#end();
  }

  #flush(): void {
    const orders = this.#outbox;
    this.#outbox = [];
    if (this.#isClosed) return;
    this.#run ??= this.#launch();
    this.#lastSent = now();
    this.#run.port.postMessage({ sent: this.#lastSent, orders } satisfies Orders);
  }

  #read(run: Run, { posted, news }: Report): void {
    Atomics.sub(run.unread, 0, 1);
    const lag = performance.now() - posted;
    run.leastLag = Math.min(run.leastLag, lag);
    if (news.kind === "started") this.#started.abort();
    else if (news.kind === "heartbeat") this.#listener.leases(news, now() - (lag - run.leastLag));
    else this.#listener.call(news);
  }

  #launch(): Run {
    const { port1: port, port2 } = new MessageChannel();
    const unread = new Int32Array(new SharedArrayBuffer(4));
    const start: Start = { settings: this.#settings, port: port2, unread };
    const worker = this.#hasThreadFailed ? undefined : this.#spawn(start);
    if (!worker) {
      // eslint-disable-next-line @typescript-eslint/no-require-imports -- Only this case loads gRPC here.
      (require("./thread/serve.js") as typeof serving).serve(start);
      port2.unref();
    }
    const run: Run = { port, unread, worker, leastLag: Infinity };
    port.on("message", (report: Report) => {
      if (run === this.#run) this.#read(run, report);
    });
    port.unref();
    return run;
  }

  #spawn(start: Start): Worker | undefined {
    try {
      const program = join(__dirname, "thread", "lockside-thread.js");
      accessSync(program);
      // The program's own flags, such as --import or --input-type, are not meant for this thread.
      const worker = new Worker(program, { workerData: start, transferList: [start.port], execArgv: [] });
      worker.on("error", (error) => {
        if (this.#isClosed) return;
        this.#doWithoutThread(error);
        this.#end();
        this.#started.abort();
      });
      worker.unref();
      return worker;
    } catch (error) {
      this.#doWithoutThread(error);
      return undefined;
    }
  }

  #doWithoutThread(cause: unknown): void {
    this.#hasThreadFailed = true;
    warn(
      "LOCKSIDE_NO_THREAD",
      "the client runs without its thread, so work that blocks the event loop can lose a lease. " +
        `If the program is bundled, mark lockside as external. The cause: ${String(cause)}`,
    );
  }

  #end(): void {
    this.#run?.port.close();
    void this.#run?.worker?.terminate();
    this.#run = undefined;
    this.#listener.broken();
  }
}
