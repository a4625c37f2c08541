package io.lockside;

import java.time.Duration;

/**
 * What one client has done since it was made. A re-entry by a thread through a {@link LocksideLock} is no call.
 *
 * @param held leases that it renews now
 * @param waiting acquires that are open now
 * @param granted acquires that got their locks
 * @param refused acquires that ended with a {@link LockHeldException}
 * @param cancelled acquires that were interrupted or cancelled
 * @param failed acquires that ended with any other exception
 * @param holds leases from their grant until they were closed, detached or lost
 * @param lost leases that did not last
 */
public record ClientStats(
    long held, long waiting, Total granted, Total refused, Total cancelled, Total failed, Total holds, long lost) {

  /** How many have ended, and how long they took together. */
  public record Total(long count, Duration time) {}
}
