package io.lockside.spring;

import io.lockside.Lockside;
import io.lockside.LocksideException;
import io.lockside.ServerInfo;
import java.util.Map;

/** What the health indicator says, under either version of Boot. */
record HealthReport(String status, Map<String, String> details) {
  static HealthReport of(Lockside lockside) {
    try {
      ServerInfo server = lockside.ping();
      return new HealthReport("UP", Map.of("version", server.version(), "namespace", server.namespace()));
    } catch (LocksideException e) {
      return new HealthReport("DOWN", Map.of("error", e.getMessage()));
    }
  }
}
