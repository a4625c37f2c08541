package io.lockside.testing;

import io.lockside.Lockside;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ParameterContext;
import org.junit.jupiter.api.extension.ParameterResolver;

/**
 * Gives a test, its constructor or a lifecycle method {@link Lockside} and {@link DevServer} parameters. Each
 * {@code Lockside} is a client of its own. Each test has a new server, unless a constructor or a {@code @BeforeAll}
 * method has asked for one, which then serves the whole class.
 */
public final class LocksideExtension implements ParameterResolver {
  private static final ExtensionContext.Namespace NAMESPACE =
      ExtensionContext.Namespace.create(LocksideExtension.class);

  private final String[] flags;

  /** For {@code @ExtendWith}. */
  public LocksideExtension() {
    this(new String[0]);
  }

  private LocksideExtension(String[] flags) {
    this.flags = flags;
  }

  /** For {@code @RegisterExtension}, with further flags for the server. */
  public static LocksideExtension withFlags(String... flags) {
    return new LocksideExtension(flags.clone());
  }

  @Override
  public boolean supportsParameter(ParameterContext parameter, ExtensionContext context) {
    Class<?> type = parameter.getParameter().getType();
    return type == Lockside.class || type == DevServer.class;
  }

  @Override
  public Object resolveParameter(ParameterContext parameter, ExtensionContext context) {
    var store = context.getStore(NAMESPACE);
    var server = (DevServer) store.getOrComputeIfAbsent(this, key -> new Owned(DevServer.start(flags)), Owned.class).it;
    if (parameter.getParameter().getType() == DevServer.class) {
      return server;
    }
    Lockside client = server.connect();
    store.put(client, new Owned(client));
    return client;
  }

  /** JUnit closes these in reverse order: by the first interface from 5.13 on, and by the second before that. */
  @SuppressWarnings({"deprecation", "try"})
  private record Owned(AutoCloseable it) implements AutoCloseable, ExtensionContext.Store.CloseableResource {
    @Override
    public void close() throws Exception {
      it.close();
    }
  }
}
