package io.lockside;

import io.grpc.ClientCall;
import io.lockside.v1.PipelineCall;
import io.lockside.v1.PipelineReply;
import io.lockside.v1.PipelineRequest;
import io.lockside.v1.PipelineResponse;
import io.lockside.v1.PipelineServiceGrpc;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;

/**
 * Sends acquires and releases over one stream, those that are ready together in one message. Its queues hold at most
 * one entry each for every call that is open.
 */
final class Pipeline implements Connection.Listener<PipelineResponse> {
  private static final int CALLS_PER_MESSAGE = 1000;
  private static final int BYTES_PER_MESSAGE = 1 << 20;

  private final Connection connection;
  private final Map<Long, Caller> unsent = new LinkedHashMap<>();
  private final Map<Long, Caller> unanswered = new HashMap<>();
  private final Queue<Long> cancels = new ArrayDeque<>();
  private ClientCall<PipelineRequest, PipelineResponse> stream;
  private long lastId;
  private boolean flushIsDue;

  /** Gets one reply or one failure, unless it is withdrawn before it is sent. */
  interface Caller {
    /** Called just before the call is sent. */
    void write(PipelineCall.Builder call);

    void onReply(PipelineReply reply);

    void onFailure(Failure failure, boolean sent);
  }

  Pipeline(Connection connection) {
    this.connection = connection;
  }

  long submit(Caller caller) {
    unsent.put(++lastId, caller);
    flushSoon();
    return lastId;
  }

  /** True if the call had not been sent, and now never will be. */
  boolean recall(long id) {
    return unsent.remove(id) != null;
  }

  /** Gives up an acquire. True if it is open on the server: its caller still gets the reply, which may be a grant. */
  boolean cancel(long id) {
    if (recall(id) || !unanswered.containsKey(id)) {
      return false;
    }
    cancels.add(id);
    flushSoon();
    return true;
  }

  boolean isIdle() {
    return unsent.isEmpty() && unanswered.isEmpty();
  }

  /** Behind the tasks that are waiting, whose calls then join this message. */
  private void flushSoon() {
    if (!flushIsDue) {
      flushIsDue = connection.execute(this::flush);
    }
  }

  private void flush() {
    flushIsDue = false;
    if (stream == null && !unsent.isEmpty()) {
      stream = connection.open(PipelineServiceGrpc.getPipelineMethod(), this);
    }
    // Calls wait here and not in gRPC's buffer, where they could not be recalled.
    while (!(unsent.isEmpty() && cancels.isEmpty()) && stream.isReady()) {
      stream.sendMessage(nextMessage());
    }
  }

  private PipelineRequest nextMessage() {
    var message = PipelineRequest.newBuilder();
    while (!cancels.isEmpty() && message.getCallsCount() < CALLS_PER_MESSAGE) {
      message.addCalls(PipelineCall.newBuilder().setId(cancels.remove()).setCancel(true));
    }
    var queue = unsent.entrySet().iterator();
    int bytes = 0;
    while (queue.hasNext() && message.getCallsCount() < CALLS_PER_MESSAGE && bytes < BYTES_PER_MESSAGE) {
      var next = queue.next();
      var builder = PipelineCall.newBuilder().setId(next.getKey());
      next.getValue().write(builder);
      unanswered.put(next.getKey(), next.getValue());
      queue.remove();
      PipelineCall call = builder.build();
      bytes += call.getSerializedSize();
      message.addCalls(call);
    }
    return message.build();
  }

  @Override
  public void onReady() {
    flush();
  }

  @Override
  public void onMessage(PipelineResponse response) {
    for (PipelineReply reply : response.getRepliesList()) {
      Caller caller = unanswered.remove(reply.getId());
      if (caller != null && reply.hasFailure()) {
        caller.onFailure(Failure.of(reply.getFailure()), true);
      } else if (caller != null) {
        caller.onReply(reply);
      }
    }
  }

  @Override
  public void onEnd(Failure failure, boolean sent) {
    var cutOff = List.copyOf(unanswered.values());
    var waiting = List.copyOf(unsent.values());
    stream = null;
    unanswered.clear();
    unsent.clear();
    cancels.clear();
    cutOff.forEach(caller -> caller.onFailure(failure, true));
    waiting.forEach(caller -> caller.onFailure(failure, false));
  }
}
