// The program of a client's thread. Its name is unlike any that a bundle's folder may have.

import { subscribe } from "node:diagnostics_channel";
import type { Socket } from "node:net";
import { workerData } from "node:worker_threads";

import type { Start } from "./messages.js";
import { serve } from "./serve.js";

// grpc-js leaves a socket open if its host never answers. Every socket of this thread is the channel's.
const sockets = new Set<Socket>();
subscribe("net.client.socket", (message) => {
  const { socket } = message as { socket: Socket };
  sockets.add(socket);
  socket.once("close", () => sockets.delete(socket));
});

serve(workerData as Start, () => {
  for (const socket of sockets) socket.destroy();
});
