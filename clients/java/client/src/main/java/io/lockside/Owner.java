package io.lockside;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.charset.CodingErrorAction;
import java.nio.charset.StandardCharsets;

/** The default owner: the program, host, process and thread. */
final class Owner {
  private static final int MAX_BYTES = 256;
  private static final String PROCESS = program() + " on " + host() + " (pid " + ProcessHandle.current().pid();

  private Owner() {}

  static String ofThisThread() {
    String thread = Thread.currentThread().getName();
    String owner = thread.isEmpty() ? PROCESS + ")" : PROCESS + ", thread " + thread + ")";
    if (owner.length() * 3 <= MAX_BYTES) {
      return owner;
    }
    // The encoder stops before a character that does not fit.
    var text = CharBuffer.wrap(owner);
    StandardCharsets.UTF_8
        .newEncoder()
        .onMalformedInput(CodingErrorAction.REPLACE)
        .encode(text, ByteBuffer.allocate(MAX_BYTES), true);
    return owner.substring(0, text.position());
  }

  /** The jar or the main class, without the arguments, which may be secret. */
  private static String program() {
    String main = new File(System.getProperty("sun.java.command", "java").split(" ", 2)[0]).getName();
    return main.endsWith(".jar") ? main : main.substring(main.lastIndexOf('.') + 1);
  }

  private static String host() {
    // InetAddress asks DNS, which can take seconds.
    try (var file = new FileInputStream("/proc/sys/kernel/hostname")) {
      return new String(file.readNBytes(MAX_BYTES), StandardCharsets.UTF_8).strip();
    } catch (IOException notLinux) {
      try {
        return InetAddress.getLocalHost().getHostName();
      } catch (UnknownHostException e) {
        return "an unknown host";
      }
    }
  }
}
