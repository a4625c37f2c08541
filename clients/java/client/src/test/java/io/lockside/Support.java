package io.lockside;

import static org.awaitility.Awaitility.await;

import java.time.Duration;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;

final class Support {
  static final Duration PATIENCE = Duration.ofSeconds(60);
  static final LockOptions DEFAULTS = LockOptions.defaults();

  private Support() {}

  /** Work in a thread of its own. */
  record Task<T>(Thread thread, FutureTask<T> result) {}

  static <T> Task<T> spawn(Callable<T> work) {
    var result = new FutureTask<>(work);
    var thread = new Thread(result);
    thread.setDaemon(true);
    thread.start();
    return new Task<>(thread, result);
  }

  static <T> T elsewhere(Callable<T> work) throws Exception {
    return spawn(work).result().get();
  }

  static void eventually(Callable<Boolean> condition) {
    await().pollInterval(Duration.ofMillis(10)).atMost(PATIENCE).until(condition);
  }

  static void awaitWaiters(Lockside lockside, String name, int count) {
    eventually(() -> lockside.inspect(name).waiterCount() == count);
  }

  static boolean isFree(Lockside lockside, String name) throws InterruptedException {
    return lockside.inspect(name).holders().isEmpty();
  }
}
