package example;

/** The usual shape of a hand-written Redis lock helper. */
public interface KeyLock {
  /** Waits up to getTimeOut() for the lock. An expiry of zero or less means "never expires". */
  boolean getLock(String key, int expireSeconds) throws InterruptedException;

  /** False unless the calling thread held the lock until now. */
  boolean unlock(String key);

  /** How long getLock waits, in milliseconds. */
  long getTimeOut();
}
