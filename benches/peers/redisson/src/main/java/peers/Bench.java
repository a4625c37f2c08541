package peers;

import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import java.util.stream.LongStream;
import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/** Measures acquire-and-release cycles of Redisson's locks. See benches/peers/run. */
public final class Bench {
  private static final long TTL_SECONDS = 10;

  private Bench() {}

  /** Takes plain|fair REDIS_PORT CALLERS own|one|new WARMUP_SECONDS SECONDS. */
  public static void main(String[] args) {
    // Redisson's threads would keep the process alive after a failure.
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
    System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "warn");
    boolean fair = args[0].equals("fair");
    int count = Integer.parseInt(args[2]);
    boolean shareOne = args[3].equals("one");
    double warmupSeconds = Double.parseDouble(args[4]);
    double seconds = Double.parseDouble(args[5]);

    RedissonClient client = connect(Integer.parseInt(args[1]), count);
    // Fresh names, so that the leases of an interrupted run cannot block this one.
    String prefix = "redisson:" + UUID.randomUUID().toString().substring(0, 8) + ":";
    long start = System.nanoTime() + (long) (warmupSeconds * 1e9);
    long end = start + (long) (seconds * 1e9);
    List<Caller> callers = new ArrayList<>();
    Target target = null;
    for (int id = 0; id < count; id++) {
      if (target == null || !shareOne) {
        String name = prefix + id;
        RLock same = fair ? client.getFairLock(name) : client.getLock(name);
        Supplier<RLock> fresh = () -> client.getLock(name + ":" + System.nanoTime());
        target = new Target(args[3].equals("new") ? fresh : () -> same, new AtomicBoolean());
      }
      callers.add(new Caller(id, target, start, end));
    }
    callers.forEach(Caller::cycle);
    report(callers.stream().map(caller -> caller.result.join()).toList(), seconds);
    System.exit(0);
  }

  private static RedissonClient connect(int port, int callers) {
    Config config = new Config();
    // The default of 32 event loops only adds context switches on a small machine.
    config.setNettyThreads(Runtime.getRuntime().availableProcessors());
    config
        .useSingleServer()
        .setAddress("redis://127.0.0.1:" + port)
        // Each waiter for a fair lock has its own channel, and the defaults allow only 250.
        .setSubscriptionsPerConnection(Math.max(callers, 5));
    return Redisson.create(config);
  }

  private static void report(List<long[]> samples, double seconds) {
    long[] all = samples.stream().flatMapToLong(LongStream::of).sorted().toArray();
    if (all.length == 0) {
      throw new IllegalStateException("no cycle ended in the measured time");
    }
    var turns = samples.stream().mapToInt(own -> own.length).summaryStatistics();
    System.out.printf(
        Locale.ROOT,
        "{\"cycles_per_second\": %.1f, \"median_acquire_us\": %.1f, \"fairness\": %.4f}%n",
        all.length / seconds,
        all[all.length / 2] / 1e3,
        (double) turns.getMin() / turns.getMax());
  }

  private static void fail(Throwable error) {
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  private record Target(Supplier<RLock> lock, AtomicBoolean held) {}

  /** Uses the asynchronous API, so that a thousand callers do not cost a thousand threads. */
  private static final class Caller {
    /** The nanoseconds to acquire of each cycle that ended between start and end. */
    final CompletableFuture<long[]> result = new CompletableFuture<>();

    private final LongStream.Builder samples = LongStream.builder();
    private final long id;
    private final Target target;
    private final long start;
    private final long end;

    Caller(long id, Target target, long start, long end) {
      this.id = id;
      this.target = target;
      this.start = start;
      this.end = end;
    }

    void cycle() {
      long asked = System.nanoTime();
      RLock lock = target.lock().get();
      lock.lockAsync(TTL_SECONDS, TimeUnit.SECONDS, id)
          .thenCompose(
              granted -> {
                if (target.held().getAndSet(true)) {
                  throw new IllegalStateException("two callers hold " + lock.getName());
                }
                long took = System.nanoTime() - asked;
                target.held().set(false);
                // Fails if the lock was lost before its release.
                return lock.unlockAsync(id).thenRun(() -> next(took));
              })
          .exceptionally(
              error -> {
                fail(error);
                return null;
              });
    }

    private void next(long took) {
      long now = System.nanoTime();
      if (now - end > 0) {
        result.complete(samples.build().toArray());
        return;
      }
      if (now - start > 0) {
        samples.add(took);
      }
      cycle();
    }
  }
}
