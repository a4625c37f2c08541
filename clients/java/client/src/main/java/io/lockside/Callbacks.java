package io.lockside;

import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.concurrent.Executor;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;

/** Where the application's callbacks run, so that they cannot hold up a renewal. Idle threads end. */
final class Callbacks {
  /** No queue, so that a callback that blocks delays no other loss. At most a thread for each lost lease. */
  static final Executor SIGNALS =
      new ThreadPoolExecutor(0, Integer.MAX_VALUE, 1, SECONDS, new SynchronousQueue<>(), Callbacks::daemon);

  /** Adds a thread while a callback waits in one of the client's own calls. */
  static final Executor GRANTS =
      new ForkJoinPool(
          Math.max(2, Runtime.getRuntime().availableProcessors()),
          ForkJoinPool.defaultForkJoinWorkerThreadFactory,
          null,
          true);

  private Callbacks() {}

  private static Thread daemon(Runnable task) {
    var thread = new Thread(task, "lockside-signal");
    thread.setDaemon(true);
    return thread;
  }
}
