package io.lockside.spring;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.lockside.ClientStats;
import io.lockside.Lockside;
import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.FunctionTimer;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.binder.MeterBinder;
import java.time.Duration;
import java.util.Map;
import java.util.function.Function;

/** Micrometer's meters for all the locks of one client. None is tagged with a lock's name. */
public final class LocksideMetrics implements MeterBinder {
  private static final Map<String, Function<ClientStats, ClientStats.Total>> OUTCOMES =
      Map.of(
          "granted", ClientStats::granted,
          "refused", ClientStats::refused,
          "cancelled", ClientStats::cancelled,
          "failed", ClientStats::failed);

  private final Lockside lockside;

  public LocksideMetrics(Lockside lockside) {
    this.lockside = lockside;
  }

  @Override
  public void bindTo(MeterRegistry registry) {
    Gauge.builder("lockside.client.held", lockside, client -> client.stats().held())
        .description("Leases that are being renewed")
        .register(registry);
    Gauge.builder("lockside.client.waiting", lockside, client -> client.stats().waiting())
        .description("Acquires that are open")
        .register(registry);
    FunctionCounter.builder("lockside.client.lost", lockside, client -> client.stats().lost())
        .description("Leases that did not last")
        .register(registry);
    timer("lockside.client.holds", ClientStats::holds).description("How long leases were held").register(registry);
    OUTCOMES.forEach(
        (outcome, total) ->
            timer("lockside.client.acquires", total)
                .description("How long acquires took")
                .tag("outcome", outcome)
                .register(registry));
  }

  private FunctionTimer.Builder<Lockside> timer(String name, Function<ClientStats, ClientStats.Total> total) {
    return FunctionTimer.builder(
        name,
        lockside,
        client -> total.apply(client.stats()).count(),
        client -> seconds(total.apply(client.stats()).time()),
        SECONDS);
  }

  private static double seconds(Duration time) {
    return time.getSeconds() + time.getNano() / 1e9;
  }
}
