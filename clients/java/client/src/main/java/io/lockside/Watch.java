package io.lockside;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.time.Duration;
import java.util.Optional;
import java.util.function.Function;

/** Follows a lock or an election through outages, until it is closed. A slow reader skips to the latest value. */
public final class Watch<T> implements AutoCloseable {
  private final Function<Optional<LockState>, T> view;
  private final Watcher watcher;
  private final Object monitor = new Object();
  private T latest;
  private T delivered;
  private long heardAt;
  private Failure failure;

  Watch(Engine engine, String name, Function<Optional<LockState>, T> view) {
    this.view = view;
    watcher = new Watcher(engine, name, this);
  }

  Watch<T> start() {
    watcher.start();
    return this;
  }

  /** What is known now, without waiting. It reads the clock, so a process that was paused gets no stale value. */
  public T current() {
    synchronized (monitor) {
      boolean stale = latest == null || failure != null || LeaseClock.now() - heardAt >= Watcher.SILENCE;
      return stale ? view.apply(Optional.empty()) : latest;
    }
  }

  /**
   * Waits for the first value, and after that for one that differs from the last it returned.
   *
   * @throws LocksideException if the watch was refused, or with the reason CLOSED once it or the client is closed
   */
  public T next() throws InterruptedException {
    return next(Duration.ofNanos(Time.FOREVER)).orElseThrow();
  }

  /** As {@link #next()}, but empty if nothing changes within the limit. */
  public Optional<T> next(Duration limit) throws InterruptedException {
    long until = LeaseClock.now() + (limit.isNegative() ? 0 : Time.nanos(limit));
    synchronized (monitor) {
      while (failure == null) {
        T value = current();
        if (latest != null && !value.equals(delivered)) {
          delivered = value;
          return Optional.of(value);
        }
        long left = until - LeaseClock.now();
        if (left <= 0) {
          return Optional.empty();
        }
        NANOSECONDS.timedWait(monitor, left);
      }
      throw failure.toException();
    }
  }

  @Override
  public void close() {
    end(Failure.WATCH_CLOSED);
    watcher.stop(Failure.WATCH_CLOSED);
  }

  void hear(Optional<LockState> state) {
    synchronized (monitor) {
      latest = view.apply(state);
      heardAt = LeaseClock.now();
      monitor.notifyAll();
    }
  }

  void end(Failure cause) {
    synchronized (monitor) {
      if (failure == null) {
        failure = cause;
      }
      monitor.notifyAll();
    }
  }
}
