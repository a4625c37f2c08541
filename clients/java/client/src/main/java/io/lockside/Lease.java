package io.lockside;

import io.lockside.v1.AcquireRequest;
import io.lockside.v1.ExtendRequest;
import io.lockside.v1.LockServiceGrpc;
import io.lockside.v1.Mode;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/**
 * A granted lock, which renews itself until it is closed or lost. Any thread may use it. Close a lost lease too: until
 * then the client tells the server that the work has not stopped, which keeps others out where that is still possible.
 */
public final class Lease implements AutoCloseable {
  private static final String ENDED_ON_SERVER = "it was revoked, or has ended on the server";

  private final Engine engine;
  private final String id;
  private final String name;
  private final long token;
  private final Mode mode;
  private final boolean releasesOnExit;
  private final Interrupter interrupter;
  // Not the lease itself, which the application could lock and so stall the loop.
  private final Object monitor = new Object();
  private final Term term;
  private State state = State.OPEN;
  private String lossCause;
  private CompletableFuture<Void> lost;

  /** What the application has done with it. An open lease may be lost. */
  private enum State {
    OPEN,
    CLOSED,
    DETACHED
  }

  /** The thread, if any, is interrupted on a loss. */
  Lease(Engine engine, AcquireRequest request, io.lockside.v1.Lease grant, long asked, Thread worker) {
    this.engine = engine;
    id = grant.getId();
    name = grant.getName();
    token = grant.getFencingToken();
    mode = request.getMode();
    releasesOnExit = request.getReleaseOnExit();
    interrupter = new Interrupter(worker);
    term = new Term(request, grant, asked);
  }

  /** The lock's name. */
  public String name() {
    return name;
  }

  /** The fencing token: greater than that of every earlier grant of this lock. */
  public long token() {
    return token;
  }

  /** Reads the clock, so it is right even just after this process was paused. Once false, it stays false. */
  public boolean isHeld() {
    synchronized (monitor) {
      if (LeaseClock.now() >= term.deadline()) {
        lose(term.endsByMaxHold() ? "it reached its maximum hold (max_hold)" : "it could not be renewed in time");
      }
      return state == State.OPEN && lossCause == null;
    }
  }

  /** Throws {@link LeaseLostException} unless {@link #isHeld}. */
  public void check() {
    if (!isHeld()) {
      throw lossException();
    }
  }

  /** Completes when the lease is lost, and never if it is closed or detached first. Callbacks may block. */
  public CompletableFuture<Void> lost() {
    synchronized (monitor) {
      if (lost == null) {
        lost = lossCause == null ? new CompletableFuture<>() : CompletableFuture.completedFuture(null);
      }
      return lost;
    }
  }

  /** Takes this lock again, at once, in the same mode and with the same token. It is free when both are closed. */
  public Lease reenter() {
    return reenter(mode == Mode.MODE_SHARED ? LockOptions.defaults().shared() : LockOptions.defaults());
  }

  /**
   * As {@link #reenter()}, in the mode of the options. The wait matters only in an outage, and ends with this lease.
   *
   * @throws InvalidException if a shared lease asks to be exclusive, as it would wait for itself
   */
  public Lease reenter(LockOptions options) {
    return new AcquireOne(engine, name, forReentry(options)).start().join().get(0);
  }

  /** As {@link #reenter(LockOptions)}, but an interrupt gives up the call. */
  public Lease reenterInterruptibly(LockOptions options) throws InterruptedException {
    Lockside.checkInterrupt();
    return new AcquireOne(engine, name, forReentry(options)).start().await().get(0);
  }

  /** As {@link #reenter(LockOptions)}, without a thread that waits. */
  public CompletableFuture<Lease> reenterAsync(LockOptions options) {
    try {
      return AcquireOne.startAsync(engine, name, forReentry(options));
    } catch (LeaseLostException e) {
      return CompletableFuture.failedFuture(e);
    }
  }

  private LockOptions forReentry(LockOptions options) {
    if (mode == Mode.MODE_SHARED && options.isExclusive()) {
      throw new InvalidException(
          "the shared lease on " + Text.quoted(name) + " cannot become exclusive, as it would wait for itself");
    }
    check();
    return options.parent(id).maxWait(Duration.ofNanos(Math.min(options.waitNanos(), left())));
  }

  /**
   * Hands the lease over: renews it once more, stops renewing it, and returns the text for {@link Lockside#adopt}. The
   * text is a secret. The lock is not released, and {@link #close} then does nothing. If this throws, nothing is handed
   * over.
   *
   * @throws InvalidException if the lease is released when this process ends
   */
  public String detach() {
    if (releasesOnExit) {
      throw new InvalidException("a lease with releaseOnExit ends with this process, so it cannot be detached");
    }
    check();
    var request = ExtendRequest.newBuilder().setLeaseId(id).build();
    try {
      new Query<>(engine, Math.min(Query.PATIENCE, left()), LockServiceGrpc.getExtendMethod(), request).start().join();
    } catch (LeaseLostException e) {
      loseOnServer();
    }
    synchronized (monitor) {
      check();
      state = State.DETACHED;
    }
    interrupter.disarm();
    engine.connection().execute(() -> engine.renewer().remove(this));
    return id;
  }

  /**
   * Releases the lock, also in an interrupted thread. It waits for the server for up to two seconds, and not at all
   * for a lost lease; the release then goes on in the background. Further calls do nothing.
   *
   * @throws LeaseLostException if the lease did not last until now
   */
  @Override
  public void close() {
    closeAll(List.of(this));
  }

  /** As {@link #close}, without a thread that waits. */
  public CompletableFuture<Void> closeAsync() {
    return startClosing().thenAcceptAsync(Lease::throwIfAny, Callbacks.GRANTS);
  }

  @Override
  public String toString() {
    return "Lease[name=" + name + ", token=" + token + "]";
  }

  static void closeAll(List<Lease> leases) {
    var closings = leases.stream().map(Lease::startClosing).toList();
    // A loss that is known already is reported without waiting for the other releases.
    closings.forEach(closing -> throwIfAny(closing.getNow(null)));
    closings.stream().map(CompletableFuture::join).toList().forEach(Lease::throwIfAny);
  }

  private static void throwIfAny(LeaseLostException loss) {
    if (loss != null) {
      loss.fillInStackTrace();
      throw loss;
    }
  }

  /** Gives the loss, or null. It completes on the loop. A lost lease is released too: that is what frees its lock. */
  private CompletableFuture<LeaseLostException> startClosing() {
    boolean held;
    synchronized (monitor) {
      if (state != State.OPEN) {
        return CompletableFuture.completedFuture(null);
      }
      held = isHeld();
      state = State.CLOSED;
    }
    interrupter.disarm();
    var release = new Release(engine, this, false);
    release.start();
    if (!held) {
      return CompletableFuture.completedFuture(lossException());
    }
    return release.verdict().thenApply(lasted -> lasted ? null : foundEnded());
  }

  private LeaseLostException foundEnded() {
    synchronized (monitor) {
      noteLoss(ENDED_ON_SERVER);
      return lossException();
    }
  }

  /** Releases a grant that its caller never got, whatever its minimum hold. */
  void giveBack() {
    synchronized (monitor) {
      state = State.CLOSED;
    }
    interrupter.disarm();
    new Release(engine, this, true).start();
  }

  String id() {
    return id;
  }

  long deadline() {
    synchronized (monitor) {
      return term.deadline();
    }
  }

  /** Unlike {@link #isHeld}, this reports no loss. */
  long left() {
    return Math.max(0, deadline() - LeaseClock.now());
  }

  long ttl() {
    synchronized (monitor) {
      return term.ttl();
    }
  }

  boolean isRenewable() {
    synchronized (monitor) {
      return !term.isFinal();
    }
  }

  /** Whether it is lost while its work may still be running, and may keep others out for that. */
  boolean isStopping() {
    synchronized (monitor) {
      return state == State.OPEN && lossCause != null && !term.isPastMaxHold(LeaseClock.now());
    }
  }

  /** A renewal that comes after the deadline changes nothing: the work may have been stopped. */
  void renew(io.lockside.v1.Lease renewal, long asked) {
    synchronized (monitor) {
      if (isHeld()) {
        term.confirm(renewal, asked);
      }
    }
  }

  /** The clock comes first: if the deadline has passed, that is the cause. */
  void loseOnServer() {
    if (isHeld()) {
      lose(ENDED_ON_SERVER);
    }
  }

  void lose(String cause) {
    synchronized (monitor) {
      if (state != State.OPEN || lossCause != null) {
        return;
      }
      noteLoss(cause);
      interrupter.fire();
      if (lost != null) {
        lost.completeAsync(() -> null, Callbacks.SIGNALS);
      }
    }
  }

  private void noteLoss(String cause) {
    lossCause = cause;
    engine.tally().lost();
    Warnings.log("lost the lease on " + Text.quoted(name) + " with token " + token + ": " + cause);
  }

  private LeaseLostException lossException() {
    synchronized (monitor) {
      String lease = "the lease on " + Text.quoted(name);
      if (lossCause != null) {
        return new LeaseLostException(lease + " is lost: " + lossCause);
      }
      return new LeaseLostException(lease + (state == State.DETACHED ? " has been detached" : " has been released"));
    }
  }
}
