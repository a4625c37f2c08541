package io.lockside;

import com.google.common.base.Throwables;
import com.google.common.primitives.Longs;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.Status.Code;
import io.grpc.protobuf.ProtoUtils;
import io.lockside.v1.PipelineFailure;
import java.time.Duration;
import java.util.Objects;

/** A refusal or a broken connection. Many calls may share one, and each makes its own exception of it. */
record Failure(Code code, String reason, String message, Duration retryAfter, Holder holder) {
  private static final String UNREACHABLE = "UNREACHABLE";
  private static final Duration DEFAULT_RETRY = Duration.ofMillis(100);
  private static final Metadata.Key<String> REASON =
      Metadata.Key.of("lockside-reason", Metadata.ASCII_STRING_MARSHALLER);
  private static final Metadata.Key<String> RETRY =
      Metadata.Key.of("lockside-retry-ms", Metadata.ASCII_STRING_MARSHALLER);
  private static final Metadata.Key<io.lockside.v1.Holder> HOLDER =
      Metadata.Key.of(
          "lockside-holder-bin",
          ProtoUtils.metadataMarshaller(io.lockside.v1.Holder.getDefaultInstance()));

  static final Failure CLOSED = own("CLOSED", "the client is closed");
  static final Failure WATCH_CLOSED = own("CLOSED", "the watch is closed");
  static final Failure NO_ANSWER = own("NO_ANSWER", "the server did not answer in time");
  static final Failure NOT_READY = own("NOT_READY", "the server is starting, stopping, or cannot reach Redis");

  private static Failure own(String reason, String message) {
    return new Failure(Code.UNAVAILABLE, reason, message, DEFAULT_RETRY, null);
  }

  static Failure invalid(String message) {
    return new Failure(Code.INVALID_ARGUMENT, "BAD_REQUEST", message, DEFAULT_RETRY, null);
  }

  static Failure unreachable(Code code, String address, String detail) {
    return new Failure(code, UNREACHABLE, "cannot reach " + address + ": " + detail, DEFAULT_RETRY, null);
  }

  static Failure of(PipelineFailure failure) {
    return new Failure(
        Status.fromCodeValue(failure.getCode()).getCode(),
        failure.getReason(),
        failure.getMessage(),
        failure.hasRetryDelay() ? Duration.ofNanos(Time.nanos(failure.getRetryDelay())) : DEFAULT_RETRY,
        failure.hasHolder() ? Holder.of(failure.getHolder()) : null);
  }

  /** The end of a call or stream that still owed an answer. */
  static Failure of(Status status, Metadata trailers, String address) {
    String reason = trailers.get(REASON);
    String message = Objects.requireNonNullElse(status.getDescription(), "the stream ended");
    if (reason == null) {
      Throwable cause = status.getCause() == null ? null : Throwables.getRootCause(status.getCause());
      String detail = cause == null ? message : Objects.requireNonNullElse(cause.getMessage(), cause.toString());
      return unreachable(status.getCode(), address, detail);
    }
    Long retry = Longs.tryParse(Objects.requireNonNullElse(trailers.get(RETRY), ""));
    var holder = trailers.get(HOLDER);
    return new Failure(
        status.getCode(),
        reason,
        message,
        retry == null ? DEFAULT_RETRY : Duration.ofMillis(retry),
        holder == null ? null : Holder.of(holder));
  }

  boolean isTransient() {
    return switch (code) {
      case ABORTED, NOT_FOUND, INVALID_ARGUMENT, OUT_OF_RANGE, UNIMPLEMENTED -> false;
      case UNAUTHENTICATED, PERMISSION_DENIED -> false;
      // A damaged record stays damaged, but a broken connection can be INTERNAL too.
      default -> !reason.equals("INTERNAL");
    };
  }

  boolean isUnreachable() {
    return reason.equals(UNREACHABLE);
  }

  boolean isRedisDown() {
    return reason.equals("REDIS_DOWN");
  }

  /** Whether the call may have taken effect all the same. */
  boolean isInDoubt() {
    return isTransient() && !reason.equals("RECOVERING") && !reason.equals("OVERLOADED");
  }

  LocksideException toException() {
    return switch (code) {
      case ABORTED -> new LockHeldException(message, holder);
      case NOT_FOUND -> new LeaseLostException(message);
      case INVALID_ARGUMENT, OUT_OF_RANGE, UNIMPLEMENTED -> new InvalidException(message);
      case UNAUTHENTICATED, PERMISSION_DENIED -> new DeniedException(message);
      default -> new UnavailableException(message, reason, retryAfter);
    };
  }
}
