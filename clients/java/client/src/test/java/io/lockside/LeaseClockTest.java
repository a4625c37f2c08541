package io.lockside;

import static io.lockside.Time.SECOND;
import static org.junit.jupiter.api.Assertions.assertEquals;

import org.junit.jupiter.api.Test;

class LeaseClockTest {
  private long monotonic = -5 * SECOND;
  private long wall = 1000 * SECOND;
  private long uptime = 70 * SECOND;
  private final LeaseClock clock = new LeaseClock(() -> monotonic, () -> wall, () -> uptime);

  @Test
  void aSuspendCounts() {
    monotonic += SECOND;
    wall += 61 * SECOND;
    uptime += 61 * SECOND;
    assertEquals(61, clock.read() / 1e9, 0.02);
  }

  @Test
  void settingTheWallClockDoesNot() {
    wall += 3600 * SECOND;
    assertEquals(0, clock.read());
    wall -= 7200 * SECOND;
    assertEquals(0, clock.read());
  }
}
