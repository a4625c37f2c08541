package io.lockside;

import java.time.Instant;
import java.util.Map;

/**
 * One holder of a lock, as anyone may see it. The times are by Redis's clock.
 *
 * @param serverId the server that last confirmed its lease
 * @param renewedAt when its lease was granted or last renewed
 */
public record Holder(
    String owner,
    Map<String, String> labels,
    long token,
    Instant acquiredAt,
    Instant expiresAt,
    State state,
    String serverId,
    Instant renewedAt) {

  /** Why a holder is keeping a lock taken. */
  public enum State {
    /** Its lease is running. */
    ACTIVE,
    /** It has been told to stop, and cannot renew. */
    REVOKED,
    /** Its lease has ended but its minimum hold has not. */
    LINGERING,
    /** Its lease is lost, but it says that its work has not stopped yet. */
    STOPPING,
    /** A state from a newer server. */
    OTHER
  }

  static Holder of(io.lockside.v1.Holder holder) {
    return new Holder(
        holder.getOwner(),
        Map.copyOf(holder.getLabelsMap()),
        holder.getFencingToken(),
        Time.instant(holder.getAcquireTime()),
        Time.instant(holder.getExpireTime()),
        switch (holder.getState()) {
          case HOLDER_STATE_ACTIVE -> State.ACTIVE;
          case HOLDER_STATE_REVOKED -> State.REVOKED;
          case HOLDER_STATE_LINGERING -> State.LINGERING;
          case HOLDER_STATE_STOPPING -> State.STOPPING;
          default -> State.OTHER;
        },
        holder.getServerId(),
        Time.instant(holder.getRenewTime()));
  }
}
