package io.lockside;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.Lock;

/**
 * A fair lock that belongs to a thread, which may take it again. All locks of one name from one client are the same
 * lock. An outage that outlasts a try is an {@link UnavailableException}, not {@code false}.
 */
public final class LocksideLock implements Lock {
  private final Engine engine;
  /** Each entry is used by its own thread alone, and is there only while that thread has the lock. */
  private final Map<Key, Hold> holds;
  private final String name;
  private final LockOptions options;
  private final boolean reading;

  record Key(Thread thread, String name) {}

  /** One lease covers all of a thread's entries, so a writer that goes on reading stays exclusive to the end. */
  static final class Hold {
    private final Lease lease;
    private final boolean shared;
    private long reads;
    private long writes;

    private Hold(Lease lease, boolean shared) {
      this.lease = lease;
      this.shared = shared;
    }
  }

  LocksideLock(Engine engine, Map<Key, Hold> holds, String name, LockOptions options, boolean reading) {
    if (!options.isExclusive()) {
      throw new InvalidException("a Lock sets its own mode: use getReadWriteLock, or acquire for a semaphore");
    }
    this.engine = engine;
    this.holds = holds;
    this.name = Text.checked("name", name);
    this.options = reading ? options.shared() : options;
    this.reading = reading;
  }

  /** Waits as the options say, which is without limit unless they set one. */
  @Override
  public void lock() {
    if (!reenter()) {
      enter(start(options).join().get(0));
    }
  }

  @Override
  public void lockInterruptibly() throws InterruptedException {
    take(options);
  }

  @Override
  public boolean tryLock() {
    try {
      if (!reenter()) {
        enter(start(options.maxWait(Duration.ZERO)).join().get(0));
      }
      return true;
    } catch (LockHeldException e) {
      return false;
    }
  }

  @Override
  public boolean tryLock(long time, TimeUnit unit) throws InterruptedException {
    try {
      take(options.maxWait(Duration.ofNanos(Math.max(0, unit.toNanos(time)))));
      return true;
    } catch (LockHeldException e) {
      return false;
    }
  }

  /**
   * Leaves the lock once, and releases it if that was the last time.
   *
   * @throws LeaseLostException if the lease did not last; the lock is left all the same
   * @throws IllegalMonitorStateException if this thread has not taken the lock
   */
  @Override
  public void unlock() {
    Hold hold = ownHold();
    count(hold, -1);
    if (hold.reads + hold.writes > 0) {
      hold.lease.check();
    } else {
      holds.remove(key());
      hold.lease.close();
    }
  }

  /**
   * This thread's lease, for its token and its loss signal. Leave it to {@link #unlock} to close it.
   *
   * @throws IllegalMonitorStateException if this thread has not taken the lock
   */
  public Lease lease() {
    return ownHold().lease;
  }

  /** Whether this thread has taken the lock and its lease still lasts. */
  public boolean isHeldByCurrentThread() {
    Hold hold = holds.get(key());
    return entries(hold) > 0 && hold.lease.isHeld();
  }

  @Override
  public Condition newCondition() {
    throw new UnsupportedOperationException("a distributed lock has no conditions");
  }

  @Override
  public String toString() {
    return "LocksideLock[" + name + (reading ? ", read]" : "]");
  }

  private void take(LockOptions how) throws InterruptedException {
    Lockside.checkInterrupt();
    if (!reenter()) {
      enter(start(how).await().get(0));
    }
  }

  private Call<List<Lease>> start(LockOptions how) {
    return new AcquireOne(engine, name, how).start();
  }

  private void enter(Lease lease) {
    var hold = new Hold(lease, reading);
    count(hold, 1);
    holds.put(key(), hold);
  }

  private boolean reenter() {
    Hold hold = holds.get(key());
    if (hold == null) {
      return false;
    }
    if (hold.shared && !reading) {
      throw new IllegalStateException("this thread has the read lock of " + name + ", so it would wait for itself");
    }
    hold.lease.check();
    count(hold, 1);
    return true;
  }

  private Hold ownHold() {
    Hold hold = holds.get(key());
    if (entries(hold) == 0) {
      throw new IllegalMonitorStateException("this thread has not taken " + this);
    }
    return hold;
  }

  private long entries(Hold hold) {
    if (hold == null) {
      return 0;
    }
    return reading ? hold.reads : hold.writes;
  }

  private void count(Hold hold, int change) {
    if (reading) {
      hold.reads += change;
    } else {
      hold.writes += change;
    }
  }

  private Key key() {
    return new Key(Thread.currentThread(), name);
  }
}
