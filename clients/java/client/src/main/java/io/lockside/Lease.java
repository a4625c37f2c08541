package io.lockside;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import com.google.common.util.concurrent.Uninterruptibles;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;

/** A granted lock, which renews itself until it is closed or lost. Any thread may use it. */
public final class Lease implements AutoCloseable {
  static final String ENDED_ON_SERVER = "it was revoked, or has ended on the server";
  /** After this a release goes on in the background. */
  private static final long RELEASE_WAIT = 2 * Time.SECOND;
  /** This part of each confirmed span is given up, for clocks that drift and timers that are late. */
  private static final int MARGIN = 50;

  private final Engine engine;
  private final String id;
  private final String name;
  private final long token;
  // Not the lease itself, which the application could lock and so stall the loop.
  private final Object monitor = new Object();
  private long deadline;
  private String lossCause;
  private boolean closed;
  private CompletableFuture<Void> lost;

  Lease(Engine engine, io.lockside.v1.Lease grant, long asked) {
    this.engine = engine;
    id = grant.getId();
    name = grant.getName();
    token = grant.getFencingToken();
    deadline = deadlineOf(grant, asked);
  }

  /** The lock's name. */
  public String name() {
    return name;
  }

  /** The fencing token: greater than that of every earlier grant of this lock. */
  public long token() {
    return token;
  }

  /** Reads the clock, so it is right even just after this process was paused. Once false, it stays false. */
  public boolean isHeld() {
    synchronized (monitor) {
      if (!closed && LeaseClock.now() >= deadline) {
        lose("it could not be renewed in time");
      }
      return !closed && lossCause == null;
    }
  }

  /** Throws {@link LeaseLostException} unless {@link #isHeld}. */
  public void check() {
    if (!isHeld()) {
      throw lossException();
    }
  }

  /** Completes when the lease is lost, and never if it is closed first. Callbacks may block. */
  public CompletableFuture<Void> lost() {
    synchronized (monitor) {
      if (lost == null) {
        lost = lossCause == null ? new CompletableFuture<>() : CompletableFuture.completedFuture(null);
      }
      return lost;
    }
  }

  /** Takes this exclusive lock again, at once and with the same token. It is free when both leases are closed. */
  public Lease reenter() {
    return reenter(LockOptions.defaults());
  }

  /** As {@link #reenter()}. The wait matters only during an outage, and ends with this lease. */
  public Lease reenter(LockOptions options) {
    check();
    long wait = Math.min(options.waitNanos(), Math.max(0, deadline() - LeaseClock.now()));
    return new AcquireOne(engine, name, options.parent(id).maxWait(Duration.ofNanos(wait))).start().join().get(0);
  }

  /**
   * Releases the lock, also in an interrupted thread. If the server does not answer within two seconds, it returns and
   * the release goes on in the background. Further calls do nothing.
   *
   * @throws LeaseLostException if the lease did not last until now
   */
  @Override
  public void close() {
    closeAll(List.of(this));
  }

  @Override
  public String toString() {
    return "Lease[name=" + name + ", token=" + token + "]";
  }

  static void closeAll(List<Lease> leases) {
    List<Release> releases = leases.stream().map(Lease::startRelease).toList();
    long until = LeaseClock.now() + RELEASE_WAIT;
    LeaseLostException loss = null;
    for (int i = 0; i < leases.size(); i++) {
      if (releases.get(i) != null && !leases.get(i).lastedUntil(releases.get(i), until) && loss == null) {
        loss = leases.get(i).lossException();
      }
    }
    if (loss != null) {
      throw loss;
    }
  }

  /** Null if it was closed before. A lost lease is released too: a revoked one keeps the lock taken until then. */
  Release startRelease() {
    return startRelease(false);
  }

  /** Releases a grant that its caller never got, whatever its minimum hold. */
  void giveBack() {
    startRelease(true);
  }

  private Release startRelease(boolean waivesMinHold) {
    Release release;
    synchronized (monitor) {
      if (!isHeld() && closed) {
        return null;
      }
      closed = true;
      release = new Release(engine, this, deadline - LeaseClock.now(), waivesMinHold);
    }
    release.start();
    return release;
  }

  private boolean lastedUntil(Release release, long until) {
    boolean released;
    try {
      released = Uninterruptibles.getUninterruptibly(release.result(), until - LeaseClock.now(), NANOSECONDS);
    } catch (ExecutionException | TimeoutException e) {
      // The work is done, so a release that cannot get through only delays the next holder.
      released = true;
    }
    synchronized (monitor) {
      if (!released && lossCause == null) {
        lossCause = ENDED_ON_SERVER;
      }
      return lossCause == null;
    }
  }

  String id() {
    return id;
  }

  long deadline() {
    synchronized (monitor) {
      return deadline;
    }
  }

  /** A renewal that comes after the deadline changes nothing: the work may have been stopped. */
  void renew(io.lockside.v1.Lease renewal, long asked) {
    synchronized (monitor) {
      if (isHeld()) {
        deadline = Math.max(deadline, deadlineOf(renewal, asked));
      }
    }
  }

  void lose(String cause) {
    synchronized (monitor) {
      if (!closed && lossCause == null) {
        lossCause = cause;
        if (lost != null) {
          lost.completeAsync(() -> null, Callbacks.SIGNALS);
        }
      }
    }
  }

  private LeaseLostException lossException() {
    synchronized (monitor) {
      return new LeaseLostException(
          "the lease on " + name + (lossCause == null ? " has been released" : " is lost: " + lossCause));
    }
  }

  private static long deadlineOf(io.lockside.v1.Lease lease, long asked) {
    // Over a wait of days, the server's clock can gain seconds on this one.
    long elapsed = Math.min(Time.nanos(lease.getElapsed()), LeaseClock.now() - asked);
    long span = Time.nanos(lease.getExpiresIn());
    return asked + elapsed + span - span / MARGIN;
  }
}
