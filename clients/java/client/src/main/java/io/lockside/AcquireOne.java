package io.lockside;

import io.grpc.Status;
import io.lockside.v1.AcquireRequest;
import io.lockside.v1.PipelineCall;
import io.lockside.v1.PipelineReply;
import java.util.List;

/** Takes one lock, over the pipeline. */
final class AcquireOne extends Acquisition implements Pipeline.Caller {
  private long id;
  private long asked;

  AcquireOne(Engine engine, String name, LockOptions options) {
    super(engine, List.of(options.request(name)), options.waitNanos());
  }

  @Override
  void attempt() {
    id = engine().pipeline().submit(this);
  }

  @Override
  boolean cancelAttempt() {
    return engine().pipeline().cancel(id);
  }

  @Override
  public void write(PipelineCall.Builder call) {
    AcquireRequest request = requests().get(0).toBuilder().setWait(Time.proto(left())).build();
    asked = LeaseClock.now();
    call.setAcquire(request);
  }

  @Override
  public void onReply(PipelineReply reply) {
    granted(List.of(reply.getAcquire().getLease()), asked);
  }

  @Override
  public void onFailure(Failure failure, boolean sent) {
    // The server's own word that it has cancelled this try leaves no doubt about it.
    refused(failure, sent && (failure.code() != Status.Code.CANCELLED || failure.isUnreachable()));
  }
}
