package io.lockside.spring;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.lockside.Lease;
import io.lockside.LeaseLostException;
import io.lockside.LockHeldException;
import io.lockside.Lockside;
import io.lockside.testing.DevServer;
import io.lockside.testing.LocksideExtension;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.observation.DefaultMeterObservationHandler;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import io.micrometer.observation.ObservationRegistry;
import java.time.Duration;
import java.util.concurrent.Callable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;

@ExtendWith(LocksideExtension.class)
class MonitoringTest {
  private final MeterRegistry meters = new SimpleMeterRegistry();

  static class Jobs {
    @Locked(value = "'a'", maxWait = "0")
    public <T> T run(Callable<T> body) throws Exception {
      return body.call();
    }
  }

  private long observed(String name, String outcome) {
    return meters.get(name).tags("method", "Jobs.run", "outcome", outcome).timer().count();
  }

  private double acquires(String outcome) {
    return meters.get("lockside.client.acquires").tag("outcome", outcome).functionTimer().count();
  }

  private void assertCounts() {
    assertThat(observed("lockside.wait", "granted")).isEqualTo(2);
    assertThat(observed("lockside.wait", "refused")).isEqualTo(1);
    assertThat(observed("lockside.locked", "done")).isEqualTo(1);
    assertThat(observed("lockside.locked", "lost")).isEqualTo(1);
    assertThat(acquires("granted")).isEqualTo(3);
    assertThat(acquires("refused")).isEqualTo(1);
    assertThat(meters.get("lockside.client.holds").functionTimer().count()).isEqualTo(3);
    assertThat(meters.get("lockside.client.lost").functionCounter().count()).isEqualTo(1);
    assertThat(meters.get("lockside.client.held").gauge().value()).isZero();
    assertThat(meters.get("lockside.client.waiting").gauge().value()).isZero();
  }

  private static Void lose(Lockside other) throws Exception {
    Lease lease = CurrentLease.get();
    other.revoke("a", lease.token());
    return lease.lost().get();
  }

  @Test
  void metersAndObservationsCountEachOutcome(DevServer server, Lockside other) {
    var observations = ObservationRegistry.create();
    observations.observationConfig().observationHandler(DefaultMeterObservationHandler.builder(meters).build());
    new ApplicationContextRunner()
        .withConfiguration(AutoConfigurations.of(LocksideAutoConfiguration.class))
        .withPropertyValues("lockside.server=" + server.address())
        .withBean(ObservationRegistry.class, () -> observations)
        .withBean(Jobs.class)
        .run(
            context -> {
              context.getBean(LocksideMetrics.class).bindTo(meters);
              Lease first = context.getBean(Lockside.class).acquire("a");
              await().until(() -> meters.get("lockside.client.held").gauge().value() == 1);
              Jobs jobs = context.getBean(Jobs.class);
              assertThatThrownBy(() -> jobs.run(() -> 0)).isInstanceOf(LockHeldException.class);
              first.close();
              jobs.run(() -> 0);
              assertThatThrownBy(() -> jobs.run(() -> lose(other))).isInstanceOf(LeaseLostException.class);
              await().atMost(Duration.ofSeconds(60)).untilAsserted(this::assertCounts);
            });
  }
}
