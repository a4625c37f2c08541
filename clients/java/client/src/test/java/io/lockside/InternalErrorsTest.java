package io.lockside;

import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.grpc.InsecureServerCredentials;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.Status;
import io.grpc.netty.NettyServerBuilder;
import io.lockside.v1.PipelineServiceGrpc;
import java.net.InetSocketAddress;
import org.junit.jupiter.api.Test;

/** The real server always gives a reason, so a stand-in plays the proxy that does not. */
class InternalErrorsTest {
  private static final class Mangler implements ServerInterceptor {
    @Override
    public <Q, R> ServerCall.Listener<Q> interceptCall(
        ServerCall<Q, R> call, Metadata headers, ServerCallHandler<Q, R> next) {
      call.close(Status.INTERNAL.withDescription("mangled"), new Metadata());
      return new ServerCall.Listener<>() {};
    }
  }

  @Test
  void aCallWithoutALimitDoesNotRepeatInternalForEver() throws Exception {
    Server proxy =
        NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", 0), InsecureServerCredentials.create())
            .addService(new PipelineServiceGrpc.PipelineServiceImplBase() {})
            .intercept(new Mangler())
            .build()
            .start();
    try (Lockside lockside = Lockside.connect("127.0.0.1:" + proxy.getPort())) {
      String message = assertThrows(UnavailableException.class, () -> lockside.acquire("a")).getMessage();
      assertTrue(message.contains("mangled"), message);
    } finally {
      proxy.shutdownNow();
    }
  }
}
