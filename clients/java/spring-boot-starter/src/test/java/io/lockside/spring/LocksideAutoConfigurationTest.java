package io.lockside.spring;

import static java.time.Duration.ZERO;
import static java.time.Duration.ofHours;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.lockside.Holder;
import io.lockside.InvalidException;
import io.lockside.Lockside;
import io.lockside.testing.DevServer;
import io.lockside.testing.LocksideExtension;
import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.LockProvider;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.health.contributor.HealthIndicator;
import org.springframework.boot.health.contributor.Status;
import org.springframework.boot.test.context.FilteredClassLoader;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.core.env.SystemEnvironmentPropertySource;
import org.springframework.integration.support.locks.DefaultLockRegistry;
import org.springframework.integration.support.locks.LockRegistry;

@ExtendWith(LocksideExtension.class)
class LocksideAutoConfigurationTest {
  private ApplicationContextRunner runner;

  @BeforeEach
  void configure(DevServer server) {
    runner =
        new ApplicationContextRunner()
            .withConfiguration(AutoConfigurations.of(LocksideAutoConfiguration.class))
            .withPropertyValues("lockside.server=" + server.address());
  }

  private static LockConfiguration job(Duration atLeast) {
    return new LockConfiguration(Instant.now(), "job", ofHours(2), atLeast);
  }

  private ApplicationContextRunner withVariables(Map<String, Object> variables) {
    var source = new SystemEnvironmentPropertySource("test-systemEnvironment", variables);
    return runner.withInitializer(context -> context.getEnvironment().getPropertySources().addFirst(source));
  }

  @Test
  void theVariablesAreProperties() {
    withVariables(Map.of("LOCKSIDE_TLS", "", "LOCKSIDE_TOKEN", "", "LOCKSIDE_SERVER_CA", "", "LOCKSIDE_BIN", "x"))
        .run(context -> assertThat(context.getBean(Lockside.class).getLock("a").tryLock()).isTrue());
    withVariables(Map.of("LOCKSIDE_SERVER_CA", "absent.pem"))
        .run(context -> assertThat(context).getFailure().hasMessageContaining("absent.pem"));
  }

  @Test
  void adaptersNeedTheirLibrariesAndYieldToTheApplications() {
    runner
        .withClassLoader(
            new FilteredClassLoader("net.javacrumbs", "org.springframework.integration",
                "org.springframework.boot.health", "org.springframework.boot.actuate"))
        .run(context -> assertThat(context).hasSingleBean(Lockside.class).doesNotHaveBean(LockProvider.class)
            .doesNotHaveBean(LockRegistry.class).doesNotHaveBean("locksideHealthIndicator"));
    runner
        .withBean(DefaultLockRegistry.class)
        .withPropertyValues("management.health.lockside.enabled=false")
        .run(context -> assertThat(context).hasSingleBean(LockRegistry.class).doesNotHaveBean(HealthIndicator.class));
  }

  @Test
  void aJobIsLockedWhileItRunsAndForItsMinimum(Lockside other) {
    runner.run(
        context -> {
          var provider = context.getBean(LockProvider.class);
          var running = provider.lock(job(ZERO)).orElseThrow();
          assertThat(provider.lock(job(ZERO))).isEmpty();
          running.unlock();
          provider.lock(job(ZERO)).orElseThrow().extend(ofHours(2), ofHours(1)).orElseThrow().unlock();
          assertThat(provider.lock(job(ZERO))).isEmpty();
          Holder holder = other.inspect("job").holders().get(0);
          assertThat(holder.state()).isEqualTo(Holder.State.LINGERING);
          assertThat(holder.expiresAt()).isAfter(holder.acquiredAt().plusSeconds(3000));
        });
  }

  @Test
  void theRegistryLocksByKey(Lockside other) {
    runner.run(
        context -> {
          var registry = context.getBean(LocksideLockRegistry.class);
          assertThat(registry.executeLocked("a", () -> other.getLock("a").tryLock())).isFalse();
          assertThat(other.getLock("a").tryLock()).isTrue();
          assertThatThrownBy(() -> registry.obtain(new Object())).isInstanceOf(InvalidException.class);
        });
  }

  @Test
  void healthFollowsTheServer(DevServer server) {
    runner.run(
        context -> {
          var indicator = context.getBean(HealthIndicator.class);
          await().atMost(Duration.ofSeconds(60)).until(() -> indicator.health().getStatus().equals(Status.UP));
          server.close();
          assertThat(indicator.health().getStatus()).isEqualTo(Status.DOWN);
          assertThat(indicator.health().getDetails().get("error")).asString().contains(server.address());
        });
  }
}
