package io.lockside;

import static io.lockside.Support.DEFAULTS;
import static io.lockside.Support.awaitWaiters;
import static io.lockside.Support.eventually;
import static io.lockside.Support.isFree;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.lockside.testing.DevServer;
import io.lockside.testing.LocksideExtension;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;

/** A lease that outlives its first block: re-entered, handed to another client, or tied to a process. */
@ExtendWith(LocksideExtension.class)
class HandoverTest {
  @Test
  void aDetachedLeaseIsRenewedAndReleasedByItsAdopter(Lockside view, Lockside task) throws Exception {
    Lease first = view.acquire("a", DEFAULTS.ttl(Duration.ofSeconds(5)));
    String handle = first.detach();
    first.close();
    assertFalse(first.isHeld());
    assertThrows(LeaseLostException.class, first::detach);
    view.close();

    Lease second = task.adopt(handle);
    assertEquals(List.of("a", first.token()), List.of(second.name(), second.token()));
    assertThrows(InvalidException.class, () -> task.adopt(handle));
    Holder adopted = task.inspect("a").holders().get(0);
    assertFalse(adopted.serverId().isEmpty());
    eventually(() -> task.inspect("a").holders().get(0).renewedAt().isAfter(adopted.renewedAt().plusSeconds(1)));
    second.close();
    eventually(() -> isFree(task, "a"));
    assertFalse(first.lost().isDone());
    assertThrows(LeaseLostException.class, () -> task.adopt(handle));
    assertThrows(InvalidException.class, () -> task.adopt("no handle"));
  }

  @Test
  void detachingConfirmsTheWholeTtl(Lockside lockside) throws Exception {
    lockside.acquire("a", DEFAULTS.ttl(Duration.ofHours(1))).detach();
    Holder holder = lockside.inspect("a").holders().get(0);
    assertTrue(holder.expiresAt().isAfter(holder.acquiredAt().plusSeconds(3500)), holder.toString());
  }

  @Test
  void aDetachedLeaseThatNobodyAdoptsRunsOut(Lockside lockside) throws Exception {
    lockside.acquire("a", DEFAULTS.ttl(Duration.ofSeconds(3))).detach();
    eventually(() -> isFree(lockside, "a"));
    assertEquals(0, lockside.stats().lost());
  }

  @Test
  void aReaderReentersPastAWaitingWriterButCannotWrite(Lockside lockside) throws Exception {
    Lease reader = lockside.acquire("a", DEFAULTS.shared());
    var waiter = lockside.acquireAsync("a", DEFAULTS);
    awaitWaiters(lockside, "a", 1);
    Lease again = reader.reenter();
    assertEquals(reader.token(), again.token());
    assertThrows(InvalidException.class, () -> reader.reenter(DEFAULTS));
    reader.close();
    assertFalse(waiter.isDone());
    again.closeAsync().get();

    Lease writer = waiter.get();
    assertEquals(writer.token(), writer.reenterAsync(DEFAULTS.shared()).get().token());
  }

  @Test
  void releaseOnExitNeedsASocketAndWaitsForItsServer(Lockside overTcp, @TempDir Path folder) throws Exception {
    var options = DEFAULTS.releaseOnExit();
    assertThrows(InvalidException.class, () -> overTcp.acquire("a", options));
    Path socket = folder.resolve("s");
    try (Lockside lockside = Lockside.connect("unix:" + socket)) {
      var absent = assertThrows(UnavailableException.class, () -> lockside.tryAcquire("a", options));
      assertEquals("UNREACHABLE", absent.reason());
      var waiting = lockside.acquireAsync("a", options);
      try (var server = DevServer.start("--listen", "unix:" + socket); Lease lease = waiting.get()) {
        assertTrue(Files.exists(socket), server.address());
        assertThrows(InvalidException.class, lease::detach);
        assertTrue(lease.isHeld());
      }
    }
  }
}
