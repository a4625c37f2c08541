package example;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.google.protobuf.Duration;
import io.grpc.ConnectivityState;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.StreamObserver;
import io.lockside.v1.AcquireRequest;
import io.lockside.v1.HeartbeatRequest;
import io.lockside.v1.HeartbeatResponse;
import io.lockside.v1.Lease;
import io.lockside.v1.LockServiceGrpc;
import io.lockside.v1.LockServiceGrpc.LockServiceBlockingStub;
import io.lockside.v1.ReleaseRequest;
import java.util.Queue;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.Supplier;

/** Lockside locks for try-with-resources. Copy this file into a project that has the stubs. */
public final class Lockside implements AutoCloseable {
  private static final long CALL_TIMEOUT = SECONDS.toNanos(5);
  // Outlasts a Redis failover and the pause that follows it.
  private static final long PATIENCE = SECONDS.toNanos(30);

  private final ManagedChannel channel;

  public Lockside(String server) {
    // The keep-alive finds a dead connection during a long wait.
    channel =
        ManagedChannelBuilder.forTarget(server).usePlaintext().keepAliveTime(10, SECONDS).build();
  }

  /**
   * Takes a lock, which renews itself until it is closed.
   *
   * @throws LockHeldException if it was not granted within the request's wait
   */
  public Lock lock(AcquireRequest request) throws InterruptedException {
    // One secret for all the attempts, so that they get one lease.
    var attempt = request.toBuilder().setRetrySecret(UUID.randomUUID().toString());
    long waitUntil = System.nanoTime() + nanos(request.getWait());
    Supplier<Lock> acquire =
        () -> {
          long sent = System.nanoTime();
          long left = Math.max(0, waitUntil - sent);
          attempt.setWait(duration(java.time.Duration.ofNanos(left)));
          return new Lock(stub(left + CALL_TIMEOUT).acquire(attempt.build()).getLease(), sent);
        };
    Lock lock;
    try {
      lock = repeat(acquire, waitUntil + PATIENCE);
    } catch (StatusRuntimeException e) {
      throw e.getStatus().getCode() == Status.Code.ABORTED ? new LockHeldException(e) : e;
    }
    if (!lock.isHeld()) {
      lock.close(); // The grant itself came too late, so this throws.
    }
    Thread renewer = new Thread(lock::renew, "lockside-renew");
    renewer.setDaemon(true);
    renewer.start();
    return lock;
  }

  @Override
  public void close() {
    channel.shutdownNow();
  }

  /** A granted lock. */
  public final class Lock implements AutoCloseable {
    private final Lease grant;
    private final CompletableFuture<Void> lost = new CompletableFuture<>();
    private long deadline;
    private boolean ended;
    private boolean closed;

    private Lock(Lease grant, long sent) {
      this.grant = grant;
      this.deadline = deadline(grant, sent);
    }

    public long token() {
      return grant.getFencingToken();
    }

    /** Completes when the lease is lost, and never if it is closed first. */
    public CompletableFuture<Void> lost() {
      return lost;
    }

    /** Reads the clock, so it is right even just after this process was paused. */
    public synchronized boolean isHeld() {
      if (System.nanoTime() - deadline >= 0) {
        lose();
      }
      return !ended;
    }

    public void check() {
      if (!isHeld()) {
        throw new LeaseLostException(grant.getName());
      }
    }

    /** Releases the lock, and throws LeaseLostException if it was not held to the end. */
    @Override
    public void close() {
      boolean held;
      synchronized (this) {
        if (closed) {
          return;
        }
        held = isHeld();
        closed = true;
        ended = true;
        notifyAll();
      }
      var request = ReleaseRequest.newBuilder().setLeaseId(grant.getId()).build();
      boolean interrupted = Thread.interrupted(); // An interrupted thread can make no call.
      try {
        repeat(() -> stub(CALL_TIMEOUT).release(request), System.nanoTime() + CALL_TIMEOUT);
      } catch (StatusRuntimeException e) {
        // A lease that cannot be released runs out.
      } catch (InterruptedException e) {
        interrupted = true;
      }
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
      if (!held) {
        throw new LeaseLostException(grant.getName());
      }
    }

    private synchronized void lose() {
      if (!ended) {
        ended = true;
        notifyAll();
        // Callbacks get their own thread, outside this monitor.
        lost.completeAsync(() -> null, task -> new Thread(task, "lockside-lost").start());
      }
    }

    /** Never blocks on the network, so it also sees the deadline pass in silence. */
    private synchronized void renew() {
      try {
        while (isHeld()) {
          heartbeat();
        }
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
      } finally {
        lose();
      }
    }

    private void heartbeat() throws InterruptedException {
      var responses = new Responses();
      var requests = LockServiceGrpc.newStub(channel).withWaitForReady().heartbeat(responses);
      var request = HeartbeatRequest.newBuilder().addLeaseIds(grant.getId());
      long sequence = 0;
      do {
        reconnect();
        responses.sent.add(System.nanoTime());
        requests.onNext(request.setSequence(++sequence).build());
        long left = NANOSECONDS.toMillis(deadline - System.nanoTime());
        wait(Math.min(Math.max(left / 3, 5), 3_000));
      } while (responses.open && isHeld());
      requests.onError(Status.CANCELLED.asException());
    }

    private final class Responses implements StreamObserver<HeartbeatResponse> {
      // Responses come in the order of the requests.
      final Queue<Long> sent = new ConcurrentLinkedQueue<>();
      volatile boolean open = true;

      @Override
      public void onNext(HeartbeatResponse response) {
        if (response.getLostLeaseIdsCount() > 0) {
          lose();
          return;
        }
        long asked = sent.remove();
        synchronized (Lock.this) {
          if (response.getRenewedCount() > 0 && isHeld()) { // A late renewal revives nothing.
            deadline += Math.max(0, deadline(response.getRenewed(0), asked) - deadline);
          }
        }
      }

      @Override
      public void onError(Throwable error) {
        open = false; // A broken stream is not a loss; renew() opens another.
      }

      @Override
      public void onCompleted() {
        open = false;
      }
    }
  }

  /** The lock was not granted in time. */
  public static final class LockHeldException extends RuntimeException {
    private static final long serialVersionUID = 1;

    LockHeldException(StatusRuntimeException cause) {
      super(cause.getStatus().getDescription(), cause);
    }
  }

  /** Someone else may hold the lock by now. */
  public static final class LeaseLostException extends RuntimeException {
    private static final long serialVersionUID = 1;

    LeaseLostException(String name) {
      super(name);
    }
  }

  public static Duration duration(java.time.Duration span) {
    return Duration.newBuilder().setSeconds(span.getSeconds()).setNanos(span.getNano()).build();
  }

  private static long nanos(Duration span) {
    return SECONDS.toNanos(span.getSeconds()) + span.getNanos();
  }

  /** Leaves the last tenth of the lease for the work to stop in. */
  private static long deadline(Lease lease, long sent) {
    return sent + nanos(lease.getElapsed()) + nanos(lease.getExpiresIn()) / 10 * 9;
  }

  private LockServiceBlockingStub stub(long timeout) {
    return LockServiceGrpc.newBlockingStub(channel).withDeadlineAfter(timeout, NANOSECONDS);
  }

  /** The back-off grows to two minutes, which outlasts a lease, and grpc-java has no setting. */
  private void reconnect() {
    if (channel.getState(false) == ConnectivityState.TRANSIENT_FAILURE) {
      channel.resetConnectBackoff();
    }
  }

  private <T> T repeat(Supplier<T> call, long until) throws InterruptedException {
    while (true) {
      try {
        return call.get();
      } catch (StatusRuntimeException e) {
        if (Thread.interrupted()) {
          throw new InterruptedException();
        }
        Status.Code code = e.getStatus().getCode();
        boolean repeatable =
            code == Status.Code.UNAVAILABLE || code == Status.Code.DEADLINE_EXCEEDED;
        if (!repeatable || channel.isShutdown() || System.nanoTime() - until >= 0) {
          throw e;
        }
      }
      reconnect();
      MILLISECONDS.sleep(100);
    }
  }
}
