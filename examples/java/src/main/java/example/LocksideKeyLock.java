package example;

import io.lockside.v1.AcquireRequest;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;

/** The old helper's methods on Lockside. */
public final class LocksideKeyLock implements KeyLock {
  private final Lockside lockside;
  private final String host;
  private final Duration wait;
  // An owner confers no rights, so this is what keeps other threads from unlocking.
  private final ThreadLocal<Map<String, Lockside.Lock>> held = ThreadLocal.withInitial(HashMap::new);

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
    var request =
        AcquireRequest.newBuilder()
            .setName(key)
            .setOwner(host + ":" + Thread.currentThread().getName())
            .setWait(Lockside.duration(wait));
    if (expireSeconds > 0) {
      request.setTtl(Lockside.duration(Duration.ofSeconds(expireSeconds)));
    }
    try {
      held.get().put(key, lockside.lock(request.build()));
      return true;
    } catch (Lockside.LockHeldException | Lockside.LeaseLostException e) {
      return false;
    }
  }

  @Override
  public boolean unlock(String key) {
    try (var lock = held.get().remove(key)) {
      return lock != null;
    } catch (Lockside.LeaseLostException e) {
      return false;
    }
  }

  @Override
  public long getTimeOut() {
    return wait.toMillis();
  }
}
