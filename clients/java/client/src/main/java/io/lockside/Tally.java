package io.lockside;

import java.time.Duration;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;

/** Counts for {@link ClientStats}, from any thread. Monitors read it, so the loop runs none of their code. */
final class Tally {
  private final AtomicLong held = new AtomicLong();
  private final AtomicLong waiting = new AtomicLong();
  private final AtomicLong lost = new AtomicLong();
  private final Sum granted = new Sum();
  private final Sum refused = new Sum();
  private final Sum cancelled = new Sum();
  private final Sum failed = new Sum();
  private final Sum holds = new Sum();

  private static final class Sum {
    private long count;
    // Not in nanoseconds, which 10,000 leases would overflow in eleven days.
    private Duration time = Duration.ZERO;

    synchronized void add(long since) {
      count++;
      time = time.plusNanos(LeaseClock.now() - since);
    }

    synchronized ClientStats.Total read() {
      return new ClientStats.Total(count, time);
    }
  }

  void follow(CompletableFuture<?> acquire) {
    long since = LeaseClock.now();
    waiting.incrementAndGet();
    acquire.whenComplete(
        (leases, error) -> {
          sumFor(error).add(since);
          waiting.decrementAndGet();
        });
  }

  private Sum sumFor(Throwable error) {
    if (error == null) {
      return granted;
    }
    if (error instanceof LockHeldException) {
      return refused;
    }
    return error instanceof CancellationException ? cancelled : failed;
  }

  void holdBegan() {
    held.incrementAndGet();
  }

  void holdEnded(long since) {
    holds.add(since);
    held.decrementAndGet();
  }

  void lost() {
    lost.incrementAndGet();
  }

  ClientStats read() {
    return new ClientStats(
        held.get(),
        waiting.get(),
        granted.read(),
        refused.read(),
        cancelled.read(),
        failed.read(),
        holds.read(),
        lost.get());
  }
}
