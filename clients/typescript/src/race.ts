// Waits that an abort or a time can cut short.

import { Table } from "./table.js";
import { at } from "./time.js";

type Listener = () => void;

const listeners = new WeakMap<AbortSignal, Table<Listener, Listener>>();

/** Returns what stops the listening. Calls share one listener on a signal, as Node warns of more than ten. */
export function onAbort(signal: AbortSignal, listener: Listener): () => void {
  const all = listeners.get(signal) ?? listenTo(signal);
  all.set(listener, listener);
  return () => {
    all.delete(listener);
  };
}

function listenTo(signal: AbortSignal): Table<Listener, Listener> {
  const all = new Table<Listener, Listener>();
  listeners.set(signal, all);
  signal.addEventListener("abort", () => {
    for (const listener of all.drain()) listener();
  });
  return all;
}

/** The promise's value, or undefined once `until` has come or a signal has aborted. It must not reject. */
export function race<T>(
  promise: Promise<T> | undefined,
  until: number,
  ...signals: (AbortSignal | undefined)[]
): Promise<T | undefined> {
  return new Promise((resolve) => {
    const stops: (() => void)[] = [];
    const settle = (value?: T): void => {
      for (const stop of stops) stop();
      resolve(value);
    };
    if (until < Infinity) stops.push(at(until, settle));
    for (const signal of signals) {
      if (signal?.aborted) {
        settle();
        return;
      }
      if (signal) stops.push(onAbort(signal, settle));
    }
    void promise?.then(settle);
  });
}

export async function sleepUntil(until: number, ...signals: (AbortSignal | undefined)[]): Promise<void> {
  await race(undefined, until, ...signals);
}
