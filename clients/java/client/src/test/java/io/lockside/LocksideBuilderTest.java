package io.lockside;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class LocksideBuilderTest {
  private static String refusal(Map<String, String> variables) {
    return assertThrows(InvalidException.class, () -> Lockside.builder().from(variables).build()).getMessage();
  }

  private static void assertRefused(String expected, Map<String, String> variables) {
    String message = refusal(variables);
    assertTrue(message.contains(expected), message);
  }

  @Test
  void anAddressNeedsAHostAndAPortOrAPath() {
    for (String address : List.of("localhost", ":1", "unix:", "http://localhost:1", "localhost:99999", "a b:1")) {
      assertRefused("HOST:PORT or unix:PATH", Map.of("LOCKSIDE_SERVER", address));
    }
  }

  @Test
  void aBadSettingIsNamed(@TempDir Path folder) throws Exception {
    String junk = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    String pem = Files.writeString(folder.resolve("junk.pem"), junk).toString();
    assertRefused("LOCKSIDE_TLS", Map.of("LOCKSIDE_TLS", "maybe"));
    assertRefused("together", Map.of("LOCKSIDE_CLIENT_CERT", pem));
    assertRefused("client certificate " + pem, Map.of("LOCKSIDE_CLIENT_CERT", pem, "LOCKSIDE_CLIENT_KEY", pem));
    assertRefused("CA " + pem, Map.of("LOCKSIDE_SERVER_CA", pem));
    assertRefused("absent", Map.of("LOCKSIDE_TOKEN_FILE", folder.resolve("absent").toString()));
    assertRefused("not both", Map.of("LOCKSIDE_TOKEN", "t", "LOCKSIDE_TOKEN_FILE", pem));
  }

  @Test
  void aBadTokenIsNotShown() {
    assertFalse(refusal(Map.of("LOCKSIDE_TOKEN", "secret\nx")).contains("secret"));
  }
}
