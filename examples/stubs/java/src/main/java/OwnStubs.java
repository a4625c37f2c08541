import com.google.protobuf.Duration;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.lockside.v1.AcquireRequest;
import io.lockside.v1.LockServiceGrpc;
import io.lockside.v1.ReleaseRequest;

/** Takes a lock with nothing but generated stubs. Usage: OwnStubs ADDRESS */
public final class OwnStubs {
  public static void main(String[] args) {
    String address = args[0];
    var channel =
        Grpc.newChannelBuilder(address, InsecureChannelCredentials.create())
            .overrideAuthority("localhost")
            .build();
    var locks = LockServiceGrpc.newBlockingStub(channel);
    var wait = Duration.newBuilder().setSeconds(30);
    var request = AcquireRequest.newBuilder().setName("invoice/42").setWait(wait).build();
    var lease = locks.acquire(request).getLease();
    try {
      System.out.println("locked with token " + lease.getFencingToken());
    } finally {
      locks.release(ReleaseRequest.newBuilder().setLeaseId(lease.getId()).build());
      channel.shutdown();
    }
  }
}
