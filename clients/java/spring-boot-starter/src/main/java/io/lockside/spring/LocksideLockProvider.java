package io.lockside.spring;

import io.lockside.Lease;
import io.lockside.LockOptions;
import io.lockside.Lockside;
import java.time.Duration;
import java.util.Optional;
import net.javacrumbs.shedlock.core.AbstractSimpleLock;
import net.javacrumbs.shedlock.core.ClockProvider;
import net.javacrumbs.shedlock.core.ExtensibleLockProvider;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.SimpleLock;

/**
 * ShedLock's locks, under the jobs' own names. {@code lockAtLeastFor} is the minimum hold. {@code lockAtMostFor} is not
 * used: the lock lasts for as long as the job runs, and for one ttl if its process dies.
 */
public final class LocksideLockProvider implements ExtensibleLockProvider {
  private final Lockside lockside;
  private final LockOptions options;

  public LocksideLockProvider(Lockside lockside, LockOptions options) {
    this.lockside = lockside;
    this.options = options;
  }

  /** An outage is an exception, so that a run that no host makes shows in the log. */
  @Override
  public Optional<SimpleLock> lock(LockConfiguration job) {
    return lockside.tryAcquire(job.getName(), optionsFor(job)).map(lease -> new JobLock(job, lease));
  }

  private LockOptions optionsFor(LockConfiguration job) {
    Duration left = Duration.between(ClockProvider.now(), job.getLockAtLeastUntil());
    return left.isNegative() || left.isZero() ? options : options.minHold(left);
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

    /** A re-entry carries the new minimum hold. A lost lease is an exception, after which this can still unlock. */
    @Override
    protected Optional<SimpleLock> doExtend(LockConfiguration job) {
      Lease longer = lease.reenter(optionsFor(job));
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
