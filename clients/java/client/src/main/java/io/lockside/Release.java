package io.lockside;

import io.lockside.v1.PipelineCall;
import io.lockside.v1.PipelineReply;
import io.lockside.v1.ReleaseRequest;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;

/** Ends a lease. The result is false if the server says that it had ended before. */
final class Release extends Call<Boolean> implements Pipeline.Caller {
  private static final long LEAST_PATIENCE = 10 * Time.SECOND;
  /** After this the release goes on in the background. */
  private static final long LONGEST_WAIT = 2 * Time.SECOND;

  private final Lease lease;
  private final boolean waivesMinHold;
  private final CompletableFuture<Boolean> verdict = new CompletableFuture<>();
  private Future<?> waitLimit;
  private long id;
  /** An earlier try may be what ended the lease. */
  private boolean inDoubt;

  Release(Engine engine, Lease lease, boolean waivesMinHold) {
    super(engine, Math.max(LEAST_PATIENCE, lease.ttl()));
    this.lease = lease;
    this.waivesMinHold = waivesMinHold;
    result().whenComplete((released, error) -> conclude(error != null || released));
  }

  /**
   * Whether the lease lasted, for whoever closes it. No answer counts as yes: the work is done, so a release that
   * cannot get through only delays the next holder.
   */
  CompletableFuture<Boolean> verdict() {
    return verdict;
  }

  private void conclude(boolean lasted) {
    Connection.cancel(waitLimit);
    verdict.complete(lasted);
  }

  @Override
  public boolean isCleanup() {
    return true;
  }

  @Override
  void attempt() {
    if (waitLimit == null) {
      engine().renewer().remove(lease);
      // Not past the deadline: a leader must get on to stepping down before another can be elected.
      waitLimit = engine().connection().after(Math.min(LONGEST_WAIT, lease.left()), () -> verdict.complete(true));
    }
    id = engine().pipeline().submit(this);
  }

  @Override
  void abandon() {
    engine().pipeline().recall(id);
  }

  @Override
  public void write(PipelineCall.Builder call) {
    call.setRelease(ReleaseRequest.newBuilder().setLeaseId(lease.id()).setWaiveMinHold(waivesMinHold));
  }

  @Override
  public void onReply(PipelineReply reply) {
    succeed(reply.getRelease().getReleased() || inDoubt);
  }

  @Override
  public void onFailure(Failure failure, boolean sent) {
    if (failure.isRedisDown()) {
      // The server keeps the release, and carries it out when Redis is back.
      succeed(true);
      return;
    }
    inDoubt |= sent && failure.isInDoubt();
    fail(failure);
  }
}
