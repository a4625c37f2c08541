package example;

import io.lockside.v1.AcquireRequest;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;

/** Holds a lock until it is lost, or increments a counter under it. */
public final class Demo {
  private Demo() {}

  static AcquireRequest request(String name) {
    return AcquireRequest.newBuilder()
        .setName(name)
        .setWait(Lockside.duration(Duration.ofMinutes(5)))
        .setTtl(Lockside.duration(Duration.ofSeconds(10)))
        .build();
  }

  static void hold(Lockside lockside, String name) throws InterruptedException {
    try (var lock = lockside.lock(request(name))) {
      System.out.println("holding " + lock.token());
      lock.lost().join();
      System.out.println("lost");
    }
  }

  static void increment(Lockside lockside, String name, Path counter)
      throws IOException, InterruptedException {
    try (var lock = lockside.lock(request(name))) {
      int value = Integer.parseInt(Files.readString(counter).strip());
      lock.check();
      Files.writeString(counter, Integer.toString(value + 1));
    }
  }

  public static void main(String[] args) throws IOException, InterruptedException {
    boolean holding = args.length == 3 && args[2].equals("hold");
    if (!holding && (args.length != 5 || !args[2].equals("count"))) {
      System.err.println("usage: Demo SERVER LOCK hold\n       Demo SERVER LOCK count FILE TIMES");
      System.exit(1);
    }
    try (var lockside = new Lockside(args[0])) {
      if (holding) {
        hold(lockside, args[1]);
      } else {
        for (int i = Integer.parseInt(args[4]); i > 0; i--) {
          increment(lockside, args[1], Path.of(args[3]));
        }
      }
    } catch (Lockside.LeaseLostException e) {
      System.exit(74);
    }
  }
}
