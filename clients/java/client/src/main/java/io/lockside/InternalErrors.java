package io.lockside;

import io.grpc.Status;

/**
 * Bounds the repeats after an INTERNAL that has no reason. A connection that breaks gives one now and then, but a proxy
 * that mangles every answer gives them without end.
 */
final class InternalErrors {
  private static final int MOST_IN_A_ROW = 10;
  private static final long FORGET_AFTER = 60 * Time.SECOND;

  private int inARow;
  private long lastAt;

  /** Counts a failure. True if it is one too many. */
  boolean isLast(Failure failure) {
    long now = LeaseClock.now();
    if (failure.code() != Status.Code.INTERNAL) {
      inARow = 0;
      return false;
    }
    inARow = now - lastAt < FORGET_AFTER ? inARow + 1 : 1;
    lastAt = now;
    return inARow >= MOST_IN_A_ROW;
  }
}
