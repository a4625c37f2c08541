package io.lockside;

import io.lockside.v1.AcquireRequest;
import io.lockside.v1.LockServiceGrpc;
import io.lockside.v1.WithdrawRequest;
import io.lockside.v1.WithdrawResponse;

/** Takes back whatever an unanswered acquire has left: a grant, or a place in the queue. */
final class Withdrawal extends Query<WithdrawRequest, WithdrawResponse> {
  private static final long PATIENCE_WITHOUT_TTL = 60 * Time.SECOND;
  private static final long RETRY_INTERVAL = 250 * Time.MILLISECOND;

  Withdrawal(Engine engine, AcquireRequest acquire) {
    super(
        engine,
        acquire.hasTtl() ? Time.nanos(acquire.getTtl()) : PATIENCE_WITHOUT_TTL,
        LockServiceGrpc.getWithdrawMethod(),
        WithdrawRequest.newBuilder()
            .setName(acquire.getName())
            .setRetrySecret(acquire.getRetrySecret())
            .setParentLeaseId(acquire.getParentLeaseId())
            .build());
  }

  @Override
  public boolean isCleanup() {
    return true;
  }

  /** A server that has answered keeps the withdrawal until it can carry it out. */
  @Override
  boolean repeatsAfter(Failure failure) {
    return failure.isUnreachable() && failure.isTransient();
  }

  @Override
  long nextPause() {
    return RETRY_INTERVAL;
  }
}
