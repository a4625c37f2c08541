package io.lockside;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.google.common.util.concurrent.Uninterruptibles;
import java.lang.System.Logger.Level;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executor;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;

/** Logs on a thread of its own, as a log that blocks must not hold up a renewal. */
final class Warnings {
  private static final System.Logger LOG = System.getLogger(Lockside.class.getName());
  private static final int MAX_QUEUED = 100_000;
  private static final Executor WRITER =
      new ThreadPoolExecutor(
          0,
          1,
          100,
          MILLISECONDS,
          new LinkedBlockingQueue<>(MAX_QUEUED),
          Warnings::writer,
          new ThreadPoolExecutor.DiscardPolicy());

  private Warnings() {}

  static void log(String message) {
    WRITER.execute(() -> write(message));
  }

  private static void write(String message) {
    LOG.log(Level.WARNING, message);
  }

  /** Waits up to a second for what has been logged so far. */
  static void flush() {
    var reached = new CountDownLatch(1);
    WRITER.execute(reached::countDown);
    Uninterruptibles.awaitUninterruptibly(reached, 1, SECONDS);
  }

  /** No daemon, so that a program which ends because of a loss still says so. It ends as soon as it is idle. */
  private static Thread writer(Runnable task) {
    var thread = new Thread(task, "lockside-log");
    thread.setDaemon(false);
    return thread;
  }
}
