package io.lockside;

import io.lockside.v1.PipelineCall;
import io.lockside.v1.PipelineReply;
import io.lockside.v1.ReleaseRequest;

/** Ends a lease. The result is false if the server says that it had ended before. */
final class Release extends Call<Boolean> implements Pipeline.Caller {
  private static final long LEAST_PATIENCE = 10 * Time.SECOND;

  private final Lease lease;
  private final boolean waivesMinHold;
  private long id;
  /** An earlier try may be what ended the lease. */
  private boolean inDoubt;

  Release(Engine engine, Lease lease, long leaseLeft, boolean waivesMinHold) {
    super(engine, Math.max(LEAST_PATIENCE, leaseLeft));
    this.lease = lease;
    this.waivesMinHold = waivesMinHold;
  }

  @Override
  public boolean isCleanup() {
    return true;
  }

  @Override
  void attempt() {
    engine().renewer().remove(lease);
    id = engine().pipeline().submit(this);
  }

  @Override
  void withdraw() {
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
    inDoubt |= sent && failure.isInDoubt();
    fail(failure);
  }
}
