package io.lockside.spring;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.time.LocalDate;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import org.junit.jupiter.api.Test;
import org.springframework.core.env.MapPropertySource;
import org.springframework.core.env.StandardEnvironment;
import org.springframework.util.ReflectionUtils;

class LockNamesTest {
  /** An argument with a part. */
  public record Order(Object id) {}

  void subject(Order order) {}

  private List<String> names(Object id, String... sources) {
    var environment = new StandardEnvironment();
    environment.getPropertySources().addFirst(new MapPropertySource("test", Map.of("my.prefix", "shop")));
    var method = ReflectionUtils.findMethod(LockNamesTest.class, "subject", Order.class);
    return LockNames.parse(method, sources, environment).evaluate(this, new Object[] {new Order(id)});
  }

  @Test
  void aPartThatIsNullOrHasNoTextIsRefused() {
    for (String source :
        List.of(
            "'order/' + #order.id",
            "#order.id + '/order'",
            "#order.id",
            "{#order}.!['order/' + id]",
            "'order/%s'.formatted(#order.id)",
            "T(String).format('order/%s/%s', 1, #order.id)",
            "'order/' + #order.id?.toString()")) {
      assertThatThrownBy(() -> names(null, source), source).hasMessageContaining("is null");
      assertThatThrownBy(() -> names(new Object(), source), source).hasMessageContaining("no toString");
    }
    assertThatThrownBy(() -> names(Optional.empty(), "'order/' + #order.id")).hasMessageContaining("is null");
    assertThatThrownBy(() -> names(Arrays.asList(1, null), "'order/' + #order.id")).hasMessageContaining("is null");
    assertThatThrownBy(() -> names(List.of(), "#order.id")).hasMessageContaining("not 0");
  }

  @Test
  void ordinaryValuesKeepTheirText() {
    for (Object id : List.of(7L, "null", UUID.randomUUID(), LocalDate.of(2020, 1, 2), Thread.State.NEW, new Order(1))) {
      assertThat(names(id, "'order/' + #order.id")).containsExactly("order/" + id);
    }
    assertThat(names(null, "'order/' + (#order.id ?: 'new')")).containsExactly("order/new");
    assertThat(names("Ab", "'order/' + #order.id.toLowerCase().substring(1)")).containsExactly("order/b");
  }

  @Test
  void placeholdersAreResolved() {
    assertThat(names(1, "'${my.prefix}/' + #order.id")).containsExactly("shop/1");
    assertThatThrownBy(() -> names(1, "'${absent}'")).hasMessageContaining("absent");
  }

  @Test
  void expressionsAndCollectionsGiveSeveralNames() {
    assertThat(names(List.of(2, 1, 2), "'all'", "#order.id.!['n/' + #this]")).containsExactly("all", "n/2", "n/1");
  }
}
