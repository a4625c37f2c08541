package io.lockside.spring;

import io.lockside.LockOptions;
import io.lockside.Lockside;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Optional;
import org.springframework.boot.context.properties.ConfigurationProperties;

/**
 * The {@code lockside.*} properties. Spring also takes them from the LOCKSIDE_* variables. Empty means unset.
 *
 * @param server HOST:PORT or unix:PATH
 * @param tls uses TLS with the JVM's CAs
 * @param serverCa uses TLS with the CA in this PEM file
 * @param clientCert uses TLS with the client certificate in this PEM file
 * @param clientKey that certificate's key
 * @param token a bearer token
 * @param tokenFile a file with the bearer token
 * @param ttl how long a lock outlasts a process that has died
 * @param maxWait how long {@link Locked} waits unless it says otherwise
 * @param releaseOnExit has a server on a Unix socket release this process's locks as soon as it has ended
 */
@ConfigurationProperties("lockside")
public record LocksideProperties(
    String server,
    Boolean tls,
    String serverCa,
    String clientCert,
    String clientKey,
    String token,
    String tokenFile,
    Duration ttl,
    Duration maxWait,
    Boolean releaseOnExit) {

  Lockside connect() {
    var builder = Lockside.builder().tls(Boolean.TRUE.equals(tls));
    given(server).ifPresent(builder::server);
    given(serverCa).map(Path::of).ifPresent(builder::serverCa);
    given(clientCert).map(Path::of).ifPresent(builder::clientCert);
    given(clientKey).map(Path::of).ifPresent(builder::clientKey);
    given(token).ifPresent(builder::token);
    given(tokenFile).map(Path::of).ifPresent(builder::tokenFile);
    return builder.build();
  }

  /** For the locks of ShedLock and the registry, whose callers choose the wait. */
  LockOptions leaseOptions() {
    LockOptions options = ttl == null ? LockOptions.defaults() : LockOptions.defaults().ttl(ttl);
    return Boolean.TRUE.equals(releaseOnExit) ? options.releaseOnExit() : options;
  }

  LockOptions lockOptions() {
    return maxWait == null ? leaseOptions() : leaseOptions().maxWait(maxWait);
  }

  /** Without the token. */
  @Override
  public String toString() {
    return "LocksideProperties[server=" + server + "]";
  }

  private static Optional<String> given(String value) {
    return Optional.ofNullable(value).filter(text -> !text.isEmpty());
  }
}
