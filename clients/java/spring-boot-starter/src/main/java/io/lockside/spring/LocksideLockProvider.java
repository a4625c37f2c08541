package io.lockside.spring;

import io.lockside.InvalidException;
import io.lockside.Lease;
import io.lockside.LockOptions;
import io.lockside.Lockside;
import java.time.Duration;
import java.util.Optional;
import java.util.function.Function;
import net.javacrumbs.shedlock.core.AbstractSimpleLock;
import net.javacrumbs.shedlock.core.ClockProvider;
import net.javacrumbs.shedlock.core.ExtensibleLockProvider;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.SimpleLock;

/**
 * ShedLock's locks, under the jobs' own names. {@code lockAtLeastFor} is the minimum hold. {@code lockAtMostFor} is the
 * ttl, up to the server's maximum: the lock outlasts a crash or an outage for that long, and is renewed while the job
 * runs.
 */
public final class LocksideLockProvider implements ExtensibleLockProvider {
  private static final Duration SHORTEST_TTL = Duration.ofMillis(100);

  private final Lockside lockside;
  private final LockOptions options;

  public LocksideLockProvider(Lockside lockside, LockOptions options) {
    this.lockside = lockside;
    this.options = options;
  }

  /** An outage is an exception, so that a run that no host makes shows in the log. */
  @Override
  public Optional<SimpleLock> lock(LockConfiguration job) {
    return take(job, how -> lockside.tryAcquire(job.getName(), how)).map(lease -> new JobLock(job, lease));
  }

  private <T> T take(LockConfiguration job, Function<LockOptions, T> acquire) {
    Duration left = Duration.between(ClockProvider.now(), job.getLockAtLeastUntil());
    // ShedLock's clock counts whole milliseconds, so a job without a minimum can seem to have a little left.
    boolean hasMinimum = !job.getLockAtLeastFor().isZero() && left.compareTo(Duration.ZERO) > 0;
    LockOptions how = hasMinimum ? options.minHold(left) : options;
    Duration ttl = job.getLockAtMostFor().compareTo(SHORTEST_TTL) < 0 ? SHORTEST_TTL : job.getLockAtMostFor();
    try {
      return acquire.apply(how.ttl(ttl));
    } catch (InvalidException e) {
      // A job still runs if it asks for more than the server gives. The limit is not kept, as it can change.
      Duration longest = lockside.ping().maxTtl();
      if (ttl.compareTo(longest) <= 0) {
        throw e;
      }
      return acquire.apply(how.ttl(longest));
    }
  }

  private final class JobLock extends AbstractSimpleLock {
    private final Lease lease;

    JobLock(LockConfiguration job, Lease lease) {
      super(job);
      this.lease = lease;
    }

    @Override
    protected void doUnlock() {
      lease.close();
    }

    /** A re-entry carries the new ttl and minimum hold. A loss is an exception, after which this can still unlock. */
    @Override
    protected Optional<SimpleLock> doExtend(LockConfiguration job) {
      Lease longer = take(job, lease::reenter);
      try {
        lease.close();
      } catch (RuntimeException e) {
        longer.close();
        throw e;
      }
      return Optional.of(new JobLock(job, longer));
    }
  }
}
