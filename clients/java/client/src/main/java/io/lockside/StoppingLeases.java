package io.lockside;

import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The leases that are lost but not yet closed, and when the server is next to hear that their work goes on. */
final class StoppingLeases {
  private static final long SHORTEST_INTERVAL = 25 * Time.MILLISECOND;
  private static final long LONGEST_INTERVAL = Time.SECOND;

  private final Map<String, Entry> entries = new HashMap<>();
  private long nextDue = Long.MAX_VALUE;

  private static final class Entry {
    /** Weak, as a lease that the application has dropped can never be closed. */
    private final WeakReference<Lease> lease;
    private long due;

    Entry(Lease lease) {
      this.lease = new WeakReference<>(lease);
    }
  }

  /** It is due at once. */
  void add(Lease lease) {
    if (lease.isStopping()) {
      entries.put(lease.id(), new Entry(lease));
      nextDue = 0;
    }
  }

  void remove(String id) {
    entries.remove(id);
  }

  boolean has(String id) {
    return entries.containsKey(id);
  }

  void clear() {
    entries.clear();
  }

  /** {@code Long.MAX_VALUE} if there are none. */
  long nextDue() {
    return entries.isEmpty() ? Long.MAX_VALUE : nextDue;
  }

  void planAll(long due) {
    entries.values().forEach(entry -> entry.due = due);
    nextDue = due;
  }

  /** The ids to send now. */
  List<String> takeDue(long now) {
    List<String> ids = new ArrayList<>();
    nextDue = Long.MAX_VALUE;
    for (var all = entries.values().iterator(); all.hasNext(); ) {
      Entry entry = all.next();
      Lease lease = entry.lease.get();
      if (lease == null || !lease.isStopping()) {
        all.remove();
        continue;
      }
      if (entry.due <= now) {
        ids.add(lease.id());
        entry.due = now + Math.max(SHORTEST_INTERVAL, Math.min(LONGEST_INTERVAL, lease.ttl() / 3));
      }
      nextDue = Math.min(nextDue, entry.due);
    }
    return ids;
  }
}
