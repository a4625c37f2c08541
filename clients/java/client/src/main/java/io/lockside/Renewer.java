package io.lockside;

import io.grpc.ClientCall;
import io.lockside.v1.HeartbeatRequest;
import io.lockside.v1.HeartbeatResponse;
import io.lockside.v1.LockServiceGrpc;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.TreeSet;
import java.util.concurrent.Future;

/** Renews all of a client's leases over one stream, and sees their deadlines pass, with one timer. */
final class Renewer implements Connection.Listener<HeartbeatResponse> {
  private static final int LEASES_PER_MESSAGE = 1000;
  /** The first renewal comes early, as only then does the server report a loss unasked. */
  private static final long FIRST_RENEWAL = 100 * Time.MILLISECOND;
  private static final long RETRY_INTERVAL = 100 * Time.MILLISECOND;
  /** Leases that are due this close together share a request. */
  private static final long SHORTEST_SLEEP = 5 * Time.MILLISECOND;
  /** A timer does not count a suspend, so the clock is read at least this often. */
  private static final long LONGEST_SLEEP = 250 * Time.MILLISECOND;

  private final Connection connection;
  private final Map<String, Entry> entries = new HashMap<>();
  private final TreeSet<Entry> schedule =
      new TreeSet<>(Comparator.<Entry>comparingLong(entry -> entry.due).thenComparingLong(entry -> entry.serial));
  /** A lease is in at most one of these, and gRPC's keep-alive ends a stream that answers none. */
  private final Queue<Batch> unanswered = new ArrayDeque<>();
  private ClientCall<HeartbeatRequest, HeartbeatResponse> stream;
  private Future<?> timer;
  private long wakeAt = Long.MAX_VALUE;
  private long serials;
  private long sequence;

  /** Due for a renewal or, while one is under way, at its deadline. */
  private static final class Entry {
    private final Lease lease;
    private final long serial;
    private long due;
    private boolean underWay;

    Entry(Lease lease, long serial) {
      this.lease = lease;
      this.serial = serial;
    }
  }

  private record Batch(HeartbeatRequest request, long asked) {}

  Renewer(Connection connection) {
    this.connection = connection;
  }

  void add(Lease lease) {
    var entry = new Entry(lease, ++serials);
    entries.put(lease.id(), entry);
    planSoon(entry, FIRST_RENEWAL);
  }

  void remove(Lease lease) {
    Entry entry = entries.remove(lease.id());
    if (entry != null) {
      schedule.remove(entry);
    }
  }

  /** The leases are left to run out, as their holders may still be working. */
  void close() {
    entries.values().forEach(entry -> entry.lease.lose("the client was closed"));
    entries.clear();
    schedule.clear();
    Connection.cancel(timer);
  }

  private void planSoon(Entry entry, long atMost) {
    long now = LeaseClock.now();
    entry.underWay = false;
    plan(entry, now + Math.min(atMost, (entry.lease.deadline() - now) / 3));
    setTimer(now);
  }

  private void plan(Entry entry, long due) {
    schedule.remove(entry);
    entry.due = due;
    schedule.add(entry);
  }

  private void setTimer(long now) {
    if (schedule.isEmpty()) {
      return;
    }
    long sleep = Math.max(SHORTEST_SLEEP, Math.min(LONGEST_SLEEP, schedule.first().due - now));
    if (now + sleep < wakeAt) {
      Connection.cancel(timer);
      wakeAt = now + sleep;
      timer = connection.after(sleep, this::wake);
    }
  }

  private void wake() {
    wakeAt = Long.MAX_VALUE;
    long now = LeaseClock.now();
    List<String> ids = new ArrayList<>();
    // Each turn drops a lease or moves it to its deadline, which is after now.
    while (!schedule.isEmpty() && schedule.first().due <= now) {
      Entry entry = schedule.first();
      if (!entry.lease.isHeld()) {
        remove(entry.lease);
        continue;
      }
      if (!entry.underWay) {
        ids.add(entry.lease.id());
      }
      entry.underWay = true;
      plan(entry, entry.lease.deadline());
    }
    for (int from = 0; from < ids.size(); from += LEASES_PER_MESSAGE) {
      send(ids.subList(from, Math.min(ids.size(), from + LEASES_PER_MESSAGE)));
    }
    setTimer(LeaseClock.now());
  }

  private void send(List<String> ids) {
    if (stream == null) {
      stream = connection.open(LockServiceGrpc.getHeartbeatMethod(), this);
    }
    var request = HeartbeatRequest.newBuilder().addAllLeaseIds(ids).setSequence(++sequence).build();
    unanswered.add(new Batch(request, LeaseClock.now()));
    stream.sendMessage(request);
  }

  @Override
  public void onMessage(HeartbeatResponse response) {
    for (String id : response.getLostLeaseIdsList()) {
      Entry entry = entries.get(id);
      if (entry != null) {
        entry.lease.lose(Lease.ENDED_ON_SERVER);
        remove(entry.lease);
      }
    }
    Batch batch = unanswered.peek();
    if (batch == null || batch.request().getSequence() != response.getSequence()) {
      return;
    }
    unanswered.remove();
    for (var renewal : response.getRenewedList()) {
      Entry entry = entries.get(renewal.getId());
      if (entry != null) {
        entry.lease.renew(renewal, batch.asked());
        planSoon(entry, Time.nanos(renewal.getExpiresIn()) / 3);
      }
    }
    // The rest could not be renewed just now.
    for (String id : batch.request().getLeaseIdsList()) {
      Entry entry = entries.get(id);
      if (entry != null && entry.underWay) {
        planSoon(entry, RETRY_INTERVAL);
      }
    }
  }

  /** A broken stream is no loss. All are renewed on the next one at once, so that it reports their loss too. */
  @Override
  public void onEnd(Failure failure, boolean sent) {
    stream = null;
    unanswered.clear();
    entries.values().forEach(entry -> planSoon(entry, RETRY_INTERVAL));
  }
}
