package io.lockside;

import io.lockside.v1.AcquireRequest;

/** How long one lease lasts, on this process's clock. Its lease's monitor guards it. */
final class Term {
  /** This part of each confirmed span is given up, for clocks that drift and timers that are late. */
  private static final int MARGIN = 50;
  /** The server counts the maximum hold from a moment just before its answer. */
  private static final long HOLD_SLACK = 20 * Time.MILLISECOND;
  private static final long NO_LIMIT = Long.MAX_VALUE;

  private final long maxHoldEnd;
  private long ttl;
  private long confirmedAt;
  private long confirmedUntil;
  private long deadline;
  private boolean gainedNothing;

  Term(AcquireRequest request, io.lockside.v1.Lease grant, long asked) {
    ttl = Time.nanos(request.getTtl());
    confirm(grant, asked);
    maxHoldEnd = request.hasMaxHold() ? confirmedAt + Time.nanos(request.getMaxHold()) : NO_LIMIT;
  }

  void confirm(io.lockside.v1.Lease lease, long asked) {
    // Over a wait of days, the server's clock can gain seconds on this one.
    long at = asked + Math.min(Time.nanos(lease.getElapsed()), LeaseClock.now() - asked);
    long span = Time.nanos(lease.getExpiresIn());
    // A renewal moves the end by the time since the last one, unless the server holds it back.
    gainedNothing = deadline > 0 && at + span - confirmedUntil < (at - confirmedAt) / 2;
    confirmedAt = at;
    confirmedUntil = Math.max(confirmedUntil, at + span);
    deadline = Math.max(deadline, at + span - span / MARGIN);
    ttl = Math.max(ttl, span);
  }

  long deadline() {
    return deadline;
  }

  /** The ttl that was asked for, or else the longest span that the server has confirmed. */
  long ttl() {
    return ttl;
  }

  /** Whether it is confirmed up to its maximum hold, so that no renewal can gain anything. */
  boolean isFinal() {
    return confirmedUntil >= maxHoldEnd - HOLD_SLACK;
  }

  /** A repeated call gets a grant of unknown age, so there the limit shows only in renewals that gain nothing. */
  boolean endsByMaxHold() {
    return isFinal() || maxHoldEnd != NO_LIMIT && gainedNothing;
  }

  boolean isPastMaxHold(long now) {
    return now >= maxHoldEnd || now >= deadline && isFinal();
  }
}
