package io.lockside.spring;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.lockside.Lockside;
import io.lockside.testing.DevServer;
import io.lockside.testing.LocksideExtension;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.boot.test.util.TestPropertyValues;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;

@ExtendWith(LocksideExtension.class)
class ShutdownTest {
  static class Work {
    @Locked("'a'")
    public String run(Callable<String> body) throws Exception {
      return body.call();
    }
  }

  /** Like an executor, it waits for work that it has no dependency on, and is made before the client. */
  static class Drainer implements DisposableBean {
    private final CompletableFuture<String> closing = new CompletableFuture<>();
    private Future<String> running;

    @Override
    public void destroy() throws Exception {
      closing.complete("done");
      running.get();
    }
  }

  static class OwnClient {
    @Bean
    Lockside own(LocksideProperties properties) {
      return Lockside.connect(properties.server());
    }
  }

  private static void assertWorkOutlastsTheClose(DevServer server, Lockside other, Class<?>... beans) throws Exception {
    var context = new AnnotationConfigApplicationContext();
    TestPropertyValues.of("lockside.server=" + server.address(), "lockside.ttl=1h").applyTo(context);
    context.register(beans);
    context.register(LocksideAutoConfiguration.class);
    context.refresh();
    var client = context.getBean(Lockside.class);
    var drainer = context.getBean(Drainer.class);
    var work = context.getBean(Work.class);
    var entered = new CompletableFuture<Void>();
    Callable<String> body =
        () -> {
          entered.complete(null);
          return drainer.closing.get();
        };
    var task = new FutureTask<>(() -> work.run(body));
    drainer.running = task;
    new Thread(task).start();
    entered.get();
    context.close();
    assertThat(task.get()).isEqualTo("done");
    assertThat(other.inspect("a").holders()).isEmpty();
    assertThatThrownBy(client::ping).hasMessageContaining("closed");
  }

  @Test
  void theClientIsClosedAfterWorkThatShutdownWaitsFor(DevServer server, Lockside other) throws Exception {
    assertWorkOutlastsTheClose(server, other, Drainer.class, Work.class);
  }

  @Test
  void soIsTheApplicationsOwnClient(DevServer server, Lockside other) throws Exception {
    assertWorkOutlastsTheClose(server, other, Drainer.class, Work.class, OwnClient.class);
  }
}
