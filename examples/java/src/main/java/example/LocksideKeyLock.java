package example;

import io.lockside.Lease;
import io.lockside.LeaseLostException;
import io.lockside.LockHeldException;
import io.lockside.LockOptions;
import io.lockside.Lockside;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;

/** The old helper's methods on Lockside. */
public final class LocksideKeyLock implements KeyLock {
  private final Lockside lockside;
  private final String host;
  private final Duration wait;
  // An owner confers no rights, so this is what keeps other threads from unlocking.
  private final ThreadLocal<Map<String, Lease>> held = ThreadLocal.withInitial(HashMap::new);

  public LocksideKeyLock(Lockside lockside, String host, Duration wait) {
    this.lockside = lockside;
    this.host = host;
    this.wait = wait;
  }

  @Override
  public boolean getLock(String key, int expireSeconds) throws InterruptedException {
    if (held.get().containsKey(key)) {
      return false; // Not re-entrant, like SET NX.
    }
    var options =
        LockOptions.defaults().owner(host + ":" + Thread.currentThread().getName()).maxWait(wait);
    if (expireSeconds > 0) {
      options = options.ttl(Duration.ofSeconds(expireSeconds));
    }
    try {
      held.get().put(key, lockside.acquire(key, options));
      return true;
    } catch (LockHeldException e) {
      return false;
    }
  }

  @Override
  public boolean unlock(String key) {
    try (Lease lease = held.get().remove(key)) {
      return lease != null;
    } catch (LeaseLostException e) {
      return false;
    }
  }

  @Override
  public long getTimeOut() {
    return wait.toMillis();
  }
}
