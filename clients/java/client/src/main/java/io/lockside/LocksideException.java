package io.lockside;

/** Why a call failed: one of five subclasses. */
public abstract sealed class LocksideException extends RuntimeException
    permits LockHeldException, LeaseLostException, UnavailableException, DeniedException, InvalidException {
  private static final long serialVersionUID = 1;

  LocksideException(String message) {
    super(message);
  }
}
