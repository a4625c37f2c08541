package io.lockside.benchmark;

import io.lockside.LeaseGroup;
import io.lockside.LockOptions;
import io.lockside.Lockside;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.Lock;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/** Measures lock() and unlock() of this library and of Redisson, whose locks both renew themselves. */
public final class Benchmark {
  private static final int ROUNDS = 5;
  private static final Duration ROUND = Duration.ofMillis(800);
  private static final Duration WARM_UP = Duration.ofSeconds(6);
  private static final int LEASES = 10_000;
  private static final Duration HELD_TTL = Duration.ofSeconds(3);
  private static final Duration HOLD = Duration.ofSeconds(4);
  /** That of Redisson's watchdog. */
  private static final LockOptions OPTIONS = LockOptions.defaults().ttl(Duration.ofSeconds(30));

  private Benchmark() {}

  public static void main(String[] args) throws IOException, InterruptedException, ExecutionException {
    // Redisson's threads would keep the process alive after a failure.
    Thread.setDefaultUncaughtExceptionHandler(
        (thread, error) -> {
          error.printStackTrace();
          System.exit(1);
        });
    var servers = Servers.start(args[0]);
    try (Lockside lockside = Lockside.connect(servers.address())) {
      lockside.acquire("ready", Duration.ofSeconds(30)).close();
      // Before Redisson starts, so that its threads are not counted.
      hold(lockside);
      RedissonClient redisson = redisson(servers.redisUrl());
      Function<String, Lock> ours = name -> lockside.getLock(name, OPTIONS);
      rate(ours, 64, WARM_UP);
      rate(redisson::getLock, 64, WARM_UP);
      compare(ours, redisson::getLock, 1);
      compare(ours, redisson::getLock, 64);
    }
    System.exit(0);
  }

  private static RedissonClient redisson(String url) {
    var config = new Config();
    // The default of 32 event loops only adds context switches on a small machine.
    config.setNettyThreads(Runtime.getRuntime().availableProcessors());
    config.useSingleServer().setAddress(url);
    return Redisson.create(config);
  }

  private static void compare(Function<String, Lock> ours, Function<String, Lock> peer, int callers)
      throws InterruptedException, ExecutionException {
    double[] our = new double[ROUNDS];
    double[] their = new double[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
      our[round] = rate(ours, callers, ROUND);
      their[round] = rate(peer, callers, ROUND);
    }
    System.out.printf(
        Locale.ROOT, "| Java | Redisson | %d | %,.0f | %,.0f | %.2f |%n",
        callers, median(our), median(their), median(our) / median(their));
  }

  private static double rate(Function<String, Lock> locks, int callers, Duration length)
      throws InterruptedException, ExecutionException {
    long start = System.nanoTime();
    List<Callable<Long>> tasks = new ArrayList<>();
    for (int caller = 0; caller < callers; caller++) {
      Lock lock = locks.apply("bench/" + caller);
      tasks.add(
          () -> {
            long cycles = 0;
            while (System.nanoTime() - start < length.toNanos()) {
              lock.lock();
              lock.unlock();
              cycles++;
            }
            return cycles;
          });
    }
    var threads = Executors.newFixedThreadPool(callers);
    long total = 0;
    for (var cycles : threads.invokeAll(tasks)) {
      total += cycles.get();
    }
    threads.shutdown();
    return total * 1e9 / (System.nanoTime() - start);
  }

  /** Fails, as it closes them, if any lease was lost. */
  private static void hold(Lockside lockside) throws InterruptedException {
    var threads = ManagementFactory.getThreadMXBean();
    int before = threads.getThreadCount();
    List<LeaseGroup> groups = new ArrayList<>();
    for (int i = 0; i < LEASES; i += 50) {
      var names = IntStream.range(i, i + 50).mapToObj(n -> "held/" + n).toList();
      groups.add(lockside.acquireAll(names, LockOptions.defaults().ttl(HELD_TTL)));
    }
    Thread.sleep(HOLD.toMillis());
    int during = threads.getThreadCount();
    long lost = groups.stream().flatMap(group -> group.leases().stream()).filter(lease -> !lease.isHeld()).count();
    System.out.printf(
        Locale.ROOT, "Java: %,d leases with a ttl of %d s held for %d s: %d lost, %d threads (%d before)%n",
        LEASES, HELD_TTL.toSeconds(), HOLD.toSeconds(), lost, during, before);
    groups.forEach(LeaseGroup::close);
  }

  private static double median(double[] values) {
    return Arrays.stream(values).sorted().toArray()[values.length / 2];
  }
}
