package io.lockside.benchmark;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;

/** A Redis and a Lockside server on loopback, which end with this JVM. */
record Servers(String redisUrl, String address) {
  static Servers start(String lockside) throws IOException {
    Path folder = Files.createTempDirectory("lockside-bench");
    Runtime.getRuntime().addShutdownHook(new Thread(() -> stop(folder)));
    String port = Integer.toString(freePort());
    var servers = new Servers("redis://127.0.0.1:" + port, "127.0.0.1:" + freePort());
    run(folder, "redis-server", "--save", "", "--bind", "127.0.0.1", "--port", port, "--dir", folder.toString());
    run(folder, lockside, "serve", "--redis", servers.redisUrl, "--listen", servers.address,
        "--grace", "1s", "--default-ttl", "1s");
    return servers;
  }

  private static void run(Path folder, String... command) throws IOException {
    var builder = new ProcessBuilder(command).redirectOutput(ProcessBuilder.Redirect.DISCARD);
    builder.environment().keySet().removeIf(name -> name.startsWith("LOCKSIDE_"));
    builder.environment().put("XDG_STATE_HOME", folder.toString());
    builder.redirectError(ProcessBuilder.Redirect.INHERIT).start();
  }

  private static int freePort() throws IOException {
    try (var socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      return socket.getLocalPort();
    }
  }

  private static void stop(Path folder) {
    for (ProcessHandle child : ProcessHandle.current().children().toList()) {
      child.destroyForcibly();
      child.onExit().join();
    }
    try (var files = Files.walk(folder)) {
      for (Path file : files.sorted(Comparator.reverseOrder()).toList()) {
        Files.delete(file);
      }
    } catch (IOException e) {
      System.err.println("cannot remove " + folder + ": " + e);
    }
  }
}
