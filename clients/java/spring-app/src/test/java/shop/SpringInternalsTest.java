package shop;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import io.lockside.InvalidException;
import io.lockside.spring.CurrentLease;
import io.lockside.spring.Locked;
import io.lockside.spring.LocksideAutoConfiguration;
import io.lockside.testing.DevServer;
import io.lockside.testing.LocksideExtension;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.core.env.MapPropertySource;
import reactor.core.publisher.Mono;

/** What leans on SpEL's syntax tree, Reactor and the order of shutdown. It is here to run on both versions of Boot. */
@ExtendWith(LocksideExtension.class)
class SpringInternalsTest {
  /** An argument with a part. */
  public record Order(Object id) {}

  static class Work {
    @Locked("'order/' + #order.id")
    public Mono<String> name(Order order) {
      return Mono.just(CurrentLease.get().name());
    }
  }

  static class LastCaller implements DisposableBean {
    private Runnable atShutdown;

    @Override
    public void destroy() {
      atShutdown.run();
    }
  }

  @Test
  void namesAreCheckedAndLocksWorkUntilTheEnd(DevServer server) {
    var late = new CompletableFuture<String>();
    try (var context = new AnnotationConfigApplicationContext()) {
      var properties = new MapPropertySource("test", Map.of("lockside.server", server.address()));
      context.getEnvironment().getPropertySources().addFirst(properties);
      context.register(LastCaller.class, Work.class, LocksideAutoConfiguration.class);
      context.refresh();
      Work work = context.getBean(Work.class);
      assertThrows(InvalidException.class, () -> work.name(new Order(null)));
      assertThrows(InvalidException.class, () -> work.name(new Order(new Object())));
      context.getBean(LastCaller.class).atShutdown = () -> late.complete(work.name(new Order(1)).block());
    }
    assertEquals("order/1", late.getNow("it failed"));
  }
}
