package io.lockside.spring;

import io.lockside.Lease;
import java.util.ArrayList;
import java.util.List;

/** The leases of the {@link Locked} methods that this thread is in. */
public final class CurrentLease {
  private static final ThreadLocal<List<Lease>> LEASES = new ThreadLocal<>();

  private CurrentLease() {}

  /** That of the innermost one, for its token and its loss signal. Do not close it. */
  public static Lease get() {
    List<Lease> leases = all();
    if (leases.isEmpty()) {
      throw new IllegalStateException("this thread is in no @Locked method that was called through its bean");
    }
    return leases.get(leases.size() - 1);
  }

  static List<Lease> all() {
    List<Lease> leases = LEASES.get();
    return leases == null ? List.of() : List.copyOf(leases);
  }

  static void push(Lease lease) {
    if (LEASES.get() == null) {
      LEASES.set(new ArrayList<>());
    }
    LEASES.get().add(lease);
  }

  static void pop() {
    List<Lease> leases = LEASES.get();
    leases.remove(leases.size() - 1);
    if (leases.isEmpty()) {
      LEASES.remove();
    }
  }
}
