package io.lockside.testing;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.lockside.Lockside;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;

/**
 * A throwaway server with its own Redis: {@code lockside dev --ephemeral}, from LOCKSIDE_BIN or else from PATH. It ends
 * when it is closed, or with this JVM.
 */
public final class DevServer implements AutoCloseable {
  private static final int START_SECONDS = 60;
  private static final int STOP_SECONDS = 10;
  private static final int MAX_LOG_CHARS = 4096;

  private final Process process;
  private final String address;

  private DevServer(Process process, String address) {
    this.process = process;
    this.address = address;
  }

  /** Starts a server with these further flags, and waits until it is ready. */
  public static DevServer start(String... flags) {
    String program = System.getenv().getOrDefault("LOCKSIDE_BIN", "");
    List<String> command = new ArrayList<>(List.of(program.isEmpty() ? "lockside" : program, "dev", "--ephemeral"));
    command.addAll(List.of(flags));
    var builder = new ProcessBuilder(command);
    // Every flag is also a variable, and those are meant for some other server.
    builder.environment().keySet().removeIf(name -> name.startsWith("LOCKSIDE_"));
    Process process;
    try {
      process = builder.start();
    } catch (IOException e) {
      throw new IllegalStateException("cannot run " + command.get(0) + ": put it on PATH, or set LOCKSIDE_BIN", e);
    }
    var log = CompletableFuture.supplyAsync(() -> readLog(process), DevServer::inBackground);
    var firstLine =
        CompletableFuture.supplyAsync(() -> process.inputReader().lines().findFirst(), DevServer::inBackground);
    try {
      String address = firstLine.get(START_SECONDS, SECONDS).orElse(null);
      if (address == null) {
        throw new IllegalStateException("the server did not start: " + log.get(STOP_SECONDS, SECONDS));
      }
      return new DevServer(process, address);
    } catch (InterruptedException | ExecutionException | TimeoutException e) {
      process.destroy();
      if (e instanceof InterruptedException) {
        Thread.currentThread().interrupt();
      }
      throw new IllegalStateException("the server did not print its address: " + command, e);
    }
  }

  /** HOST:PORT or unix:PATH. */
  public String address() {
    return address;
  }

  /** The server's process, for tests that signal it. */
  public long pid() {
    return process.pid();
  }

  /** A new client, for the caller to close. */
  public Lockside connect() {
    return Lockside.connect(address);
  }

  @Override
  public void close() {
    // Through the handle, which leaves the pipes open for the server's last words.
    process.toHandle().destroy();
    if (process.onExit().completeOnTimeout(null, STOP_SECONDS, SECONDS).join() == null) {
      process.descendants().forEach(ProcessHandle::destroyForcibly);
      process.destroyForcibly();
    }
  }

  /** Reads to the end, so that the server never blocks on its log, and keeps the beginning. */
  private static String readLog(Process process) {
    var log = new StringBuilder();
    process.errorReader().lines().filter(line -> log.length() < MAX_LOG_CHARS).forEach(line -> log.append(line + "\n"));
    return log.toString().strip();
  }

  private static void inBackground(Runnable task) {
    var thread = new Thread(task, "lockside-dev");
    thread.setDaemon(true);
    thread.start();
  }
}
