package io.lockside;

import io.grpc.ClientCall;
import io.grpc.MethodDescriptor;

/** A unary call that is safe to repeat and to abandon. */
class Query<Q, R> extends Call<R> implements Connection.Listener<R> {
  /** How long a call that has no wait of its own is repeated during an outage. */
  static final long PATIENCE = 3 * Time.SECOND;

  private final MethodDescriptor<Q, R> method;
  private final Q request;
  private ClientCall<Q, R> open;

  Query(Engine engine, long patience, MethodDescriptor<Q, R> method, Q request) {
    super(engine, patience);
    this.method = method;
    this.request = request;
  }

  @Override
  void attempt() {
    open = engine().connection().send(method, request, this);
  }

  @Override
  void abandon() {
    if (open != null) {
      open.cancel("the caller has gone", null);
    }
  }

  @Override
  public void onMessage(R response) {
    succeed(response);
  }

  @Override
  public void onEnd(Failure failure, boolean sent) {
    open = null;
    fail(failure);
  }
}
