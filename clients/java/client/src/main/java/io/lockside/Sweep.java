package io.lockside;

import io.lockside.v1.AcquireRequest;
import io.lockside.v1.PipelineCall;
import io.lockside.v1.PipelineReply;

/** Finds what an unanswered acquire has left, by asking again with its secret and no wait, and gives it back. */
final class Sweep extends Call<Void> implements Pipeline.Caller {
  private static final long LEAST_PATIENCE = 30 * Time.SECOND;

  private final AcquireRequest request;
  private long id;

  Sweep(Engine engine, AcquireRequest request) {
    super(engine, Math.max(LEAST_PATIENCE, Time.nanos(request.getTtl())));
    // If nothing was left, this is a new grant, which must not linger.
    this.request = request.toBuilder().clearMinHold().clearReleaseOnExit().build();
  }

  @Override
  public boolean isCleanup() {
    return true;
  }

  @Override
  void attempt() {
    id = engine().pipeline().submit(this);
  }

  @Override
  void withdraw() {
    engine().pipeline().recall(id);
  }

  @Override
  public void write(PipelineCall.Builder call) {
    call.setAcquire(request);
  }

  @Override
  public void onReply(PipelineReply reply) {
    new Lease(engine(), reply.getAcquire().getLease(), LeaseClock.now()).giveBack();
    succeed(null);
  }

  @Override
  public void onFailure(Failure failure, boolean sent) {
    fail(failure);
  }
}
