package peers;

import java.util.Arrays;
import java.util.function.BooleanSupplier;
import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/**
 * Uses Redisson with its default settings while tests/chaos injects a fault. One client holds a
 * lock. Every 50 ms another tries that lock, and a free one. Each success is a line with its time.
 */
public final class Outage {
  private Outage() {}

  /** Takes Endpoint|Sentinel|Cluster PASSWORD PORT..., and runs until it is killed. */
  public static void main(String[] args) {
    connect(args).getLock("{job}").lock();
    RedissonClient rival = connect(args);
    repeat("taken", () -> rival.getLock("{job}").tryLock());
    repeat("granted", () -> cycle(rival.getLock("{job}:" + System.nanoTime())));
  }

  private static boolean cycle(RLock lock) {
    boolean granted = lock.tryLock();
    if (granted) {
      lock.unlockAsync();
    }
    return granted;
  }

  private static void repeat(String event, BooleanSupplier attempt) {
    Runnable loop =
        () -> {
          while (true) {
            try {
              Thread.sleep(50);
              if (attempt.getAsBoolean()) {
                System.out.println(event + " " + System.currentTimeMillis());
              }
            } catch (RuntimeException | InterruptedException failure) {
              System.err.println(failure);
            }
          }
        };
    new Thread(loop).start();
  }

  private static RedissonClient connect(String[] args) {
    String[] addresses =
        Arrays.stream(args).skip(2).map(port -> "redis://127.0.0.1:" + port).toArray(String[]::new);
    Config config = new Config().setUsername("default").setPassword(args[1]);
    switch (args[0]) {
      case "Sentinel" ->
          config
              .useSentinelServers()
              .setMasterName("locks")
              .setSentinelUsername("default")
              .setSentinelPassword(args[1])
              .addSentinelAddress(addresses);
      case "Cluster" -> config.useClusterServers().addNodeAddress(addresses);
      default -> config.useSingleServer().setAddress(addresses[0]);
    }
    return Redisson.create(config);
  }
}
