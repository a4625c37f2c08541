package io.lockside;

/** Interrupts a lease's thread on a loss, but never once the lease is closed and the thread has other work. */
final class Interrupter {
  private volatile Thread thread;

  /** With null it does nothing. */
  Interrupter(Thread thread) {
    this.thread = thread;
  }

  /** Not on the calling thread, which may be the loop: an interrupt closes any channel that its target waits on. */
  void fire() {
    if (thread != null) {
      Callbacks.SIGNALS.execute(this::interrupt);
    }
  }

  synchronized void disarm() {
    thread = null;
  }

  private synchronized void interrupt() {
    if (thread != null) {
      thread.interrupt();
    }
  }
}
