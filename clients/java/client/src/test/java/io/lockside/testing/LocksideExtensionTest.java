package io.lockside.testing;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.lockside.Lockside;
import io.lockside.UnavailableException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

class LocksideExtensionTest {
  @RegisterExtension static final LocksideExtension LOCKSIDE = LocksideExtension.withFlags("--namespace", "mine");
  private static final List<ProcessHandle> SERVERS = new ArrayList<>();
  private static final List<Lockside> CLIENTS = new ArrayList<>();

  @RepeatedTest(2)
  void eachTestHasItsOwnServer(DevServer server, Lockside one, Lockside two) {
    SERVERS.add(ProcessHandle.of(server.pid()).orElseThrow());
    CLIENTS.add(one);
    assertNotSame(one, two);
    assertTrue(one.getLock("a").tryLock());
    assertFalse(two.getLock("a").tryLock());
    assertEquals("mine", one.ping().namespace());
  }

  @Test
  void aServerOutlivesTheThreadThatStartedIt() throws Exception {
    var started = new FutureTask<>(DevServer::start);
    var thread = new Thread(started);
    thread.start();
    thread.join();
    try (DevServer server = started.get(); Lockside lockside = server.connect()) {
      assertTrue(lockside.getLock("a").tryLock());
    }
  }

  @Test
  void aServerThatCannotStartSaysWhy() {
    String message = assertThrows(IllegalStateException.class, () -> DevServer.start("--no-such-flag")).getMessage();
    assertTrue(message.contains("--no-such-flag") && message.contains("did not start"), message);
  }

  @AfterAll
  static void allHaveEnded() {
    SERVERS.forEach(server -> assertFalse(server.isAlive()));
    CLIENTS.forEach(client -> assertEquals("CLOSED", assertThrows(UnavailableException.class, client::ping).reason()));
  }
}
