package io.lockside;

import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The locks that one thread has taken through one client. Only that thread uses it. */
final class ThreadHolds {
  private static final int MOST_DISMISSED = 64;
  private static final int FIRST_PURGE = 64;

  private final Map<String, Hold> open = new HashMap<>();
  /** Lost and released, and kept only so that a late unlock can report the loss. The oldest are forgotten. */
  private final Map<String, Hold> dismissed = new LinkedHashMap<>();
  private int purgeAt = FIRST_PURGE;

  boolean isEmpty() {
    return open.isEmpty() && dismissed.isEmpty();
  }

  /** The hold that the thread would re-enter, or null. */
  Hold open(String name) {
    return open.get(name);
  }

  /** The hold that an unlock would leave, or null. */
  Hold entered(String name, boolean reading) {
    Hold hold = open.get(name);
    if (hold == null || hold.entries(reading) == 0) {
      hold = dismissed.get(name);
    }
    return hold == null || hold.entries(reading) == 0 ? null : hold;
  }

  void add(String name, Hold hold) {
    open.put(name, hold);
    // A thread that lets its locks run out never unlocks them.
    if (open.size() >= purgeAt) {
      List.copyOf(open.keySet()).stream().filter(other -> open.get(other).hasRunOut()).forEach(this::dismiss);
      purgeAt = Math.max(FIRST_PURGE, 2 * open.size());
    }
  }

  /** False if the hold had been dismissed, and so has been released already. */
  boolean remove(String name, Hold hold) {
    dismissed.remove(name, hold);
    return open.remove(name, hold);
  }

  /** Releases a hold that has ended, in the background, so that the thread can take the lock anew. */
  void dismiss(String name) {
    Hold hold = open.remove(name);
    hold.lease().closeAsync();
    dismissed.remove(name);
    dismissed.put(name, hold);
    if (dismissed.size() > MOST_DISMISSED) {
      dismissed.remove(dismissed.keySet().iterator().next());
    }
  }
}
