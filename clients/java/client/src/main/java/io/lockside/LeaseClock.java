package io.lockside;

import java.io.FileInputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.function.LongSupplier;

/**
 * A monotonic clock that counts a suspend on Linux, as {@link System#nanoTime} does not. The kernel's uptime does, but
 * is slow to read, so it is consulted only when the wall clock has jumped.
 */
final class LeaseClock {
  private static final long JUMP = 50 * Time.MILLISECOND;
  private static final long UPTIME_STEP = 10 * Time.MILLISECOND;
  private static final LeaseClock SYSTEM =
      new LeaseClock(System::nanoTime, () -> System.currentTimeMillis() * Time.MILLISECOND, LeaseClock::readUptime);

  private final LongSupplier monotonic;
  private final LongSupplier wall;
  private final LongSupplier uptime;
  private final long origin;
  private final long uptimeAtOrigin;
  private volatile long wallOffset;
  private volatile long slept;

  LeaseClock(LongSupplier monotonic, LongSupplier wall, LongSupplier uptime) {
    this.monotonic = monotonic;
    this.wall = wall;
    this.uptime = uptime;
    // In this order, and in the opposite one below, a pause between the two readings is not taken for a suspend.
    origin = monotonic.getAsLong();
    uptimeAtOrigin = uptime.getAsLong();
    wallOffset = wall.getAsLong();
  }

  /** Nanoseconds since the first use, so readings compare with a plain less-than. */
  static long now() {
    return SYSTEM.read();
  }

  long read() {
    long awake = monotonic.getAsLong() - origin;
    long offset = wall.getAsLong() - awake;
    if (Math.abs(offset - wallOffset) > JUMP && uptimeAtOrigin >= 0) {
      countSleep(offset);
    }
    return awake + slept;
  }

  private synchronized void countSleep(long offset) {
    long up = uptime.getAsLong();
    if (up >= 0) {
      slept = Math.max(slept, up - uptimeAtOrigin - UPTIME_STEP - (monotonic.getAsLong() - origin));
      // Last, so that whoever sees no jump also sees the sleep.
      wallOffset = offset;
    }
  }

  /** Negative where there is none. A plain stream, as an interrupt would break a channel. */
  private static long readUptime() {
    try (var file = new FileInputStream("/proc/uptime")) {
      String seconds = new String(file.readAllBytes(), StandardCharsets.US_ASCII).split(" ")[0];
      return (long) (Double.parseDouble(seconds) * Time.SECOND);
    } catch (IOException | NumberFormatException e) {
      return -1;
    }
  }
}
