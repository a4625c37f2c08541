package io.lockside.spring;

import io.lockside.Lease;
import java.util.ArrayList;
import java.util.List;
import org.aopalliance.intercept.MethodInvocation;

/**
 * The leases of the {@link Locked} methods that this thread is in. A method that returns a future or a Mono gets its
 * lease in its own body, and passes it on to the work.
 */
public final class CurrentLease {
  private static final ThreadLocal<List<LockedCall>> CALLS = new ThreadLocal<>();

  private CurrentLease() {}

  /** That of the innermost one's first name, for its token and its loss signal. Do not close it. */
  public static Lease get() {
    List<LockedCall> calls = calls();
    if (calls.isEmpty()) {
      throw new IllegalStateException("this thread is in no @Locked method that was called through its bean");
    }
    return calls.get(calls.size() - 1).leases().get(0);
  }

  /** As {@link #get()}, for the lock of this name. */
  public static Lease get(String name) {
    Lease lease = innermost(calls(), name);
    if (lease == null) {
      throw new IllegalStateException("this thread is in no @Locked method that holds " + name);
    }
    return lease;
  }

  /** Outermost first. */
  static List<LockedCall> calls() {
    List<LockedCall> calls = CALLS.get();
    return calls == null ? List.of() : calls;
  }

  /** The lease to re-enter, or null. A call that did not wait for an inner Mono may have released its own by now. */
  static Lease parent(List<LockedCall> calls, String name) {
    Lease lease = innermost(calls, name);
    return lease != null && (lease.isHeld() || lease.lost().isDone()) ? lease : null;
  }

  private static Lease innermost(List<LockedCall> calls, String name) {
    for (int i = calls.size() - 1; i >= 0; i--) {
      Lease lease = calls.get(i).lease(name);
      if (lease != null) {
        return lease;
      }
    }
    return null;
  }

  static List<LockedCall> with(List<LockedCall> calls, LockedCall inner) {
    var all = new ArrayList<>(calls);
    all.add(inner);
    return List.copyOf(all);
  }

  /** Runs the method as the innermost of these calls. */
  static Object proceed(List<LockedCall> calls, MethodInvocation invocation) throws Throwable {
    List<LockedCall> before = CALLS.get();
    CALLS.set(calls);
    try {
      return invocation.proceed();
    } finally {
      if (before == null) {
        CALLS.remove();
      } else {
        CALLS.set(before);
      }
    }
  }
}
