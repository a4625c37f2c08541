package io.lockside.conformance;

import io.lockside.DeniedException;
import io.lockside.Holder;
import io.lockside.InvalidException;
import io.lockside.Leadership;
import io.lockside.LeaseLostException;
import io.lockside.LockHeldException;
import io.lockside.LockState;
import io.lockside.UnavailableException;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;

/** The client's values and errors in the suite's terms. */
final class Replies {
  static final Map<String, Object> UNKNOWN = Map.of("unknown", true);
  private static final Map<Class<?>, String> KINDS =
      Map.of(
          LockHeldException.class, "held",
          LeaseLostException.class, "lost",
          UnavailableException.class, "unavailable",
          DeniedException.class, "denied",
          InvalidException.class, "invalid",
          InterruptedException.class, "cancelled");

  private Replies() {}

  static Map<String, Object> lock(LockState lock) {
    var holders = lock.holders().stream().map(Replies::holder).toList();
    return Map.of("lock", Map.of("holders", holders, "waiters", lock.waiterCount()));
  }

  static Map<String, Object> leadership(Leadership now) {
    if (now instanceof Leadership.Unknown) {
      return UNKNOWN;
    }
    return Collections.singletonMap(
        "leader", now.leader().map(leader -> Map.of("value", leader.value(), "token", leader.token())).orElse(null));
  }

  static Map<String, Object> error(Exception error) {
    Map<String, Object> reply = new HashMap<>();
    reply.put("error", KINDS.getOrDefault(error.getClass(), "other"));
    reply.put("message", error.getMessage() == null ? error.toString() : error.getMessage());
    if (error instanceof LockHeldException held) {
      held.holder().ifPresent(holder -> reply.put("holder", holder(holder)));
    } else if (error instanceof UnavailableException unavailable) {
      reply.put("reason", unavailable.reason());
      reply.put("retry_ms", unavailable.retryAfter().toMillis());
    }
    return reply;
  }

  private static Map<String, Object> holder(Holder holder) {
    return Map.of("owner", holder.owner(), "token", holder.token(), "labels", holder.labels());
  }
}
