package io.lockside;

/** An argument or a setting is not valid. Nothing has changed. */
public final class InvalidException extends LocksideException {
  private static final long serialVersionUID = 1;

  public InvalidException(String message) {
    super(message);
  }
}
