package io.lockside;

/** The lease has ended, was revoked, or could not be renewed in time. Someone else may hold the lock. */
public final class LeaseLostException extends LocksideException {
  private static final long serialVersionUID = 1;

  LeaseLostException(String message) {
    super(message);
  }
}
