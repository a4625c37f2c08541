package io.lockside.spring;

import io.lockside.LeaseLostException;
import io.lockside.LockHeldException;
import io.micrometer.observation.Observation;
import io.micrometer.observation.ObservationRegistry;
import java.util.concurrent.CancellationException;

/** Observes one call: "lockside.wait" until it has its locks, and then "lockside.locked" until its work is done. */
final class CallObserver {
  private final ObservationRegistry registry;
  private final LockedCall call;
  /** Kept, as a Mono gets its locks on another thread. */
  private final Observation parent;
  private Observation open;
  private boolean granted;

  CallObserver(ObservationRegistry registry, LockedCall call) {
    this.registry = registry;
    this.call = call;
    parent = registry.getCurrentObservation();
    open = start("lockside.wait");
  }

  synchronized void granted() {
    if (open != null) {
      stop("granted");
      granted = true;
      open = start("lockside.locked");
    }
  }

  /** With null for a success. Only the first end counts. */
  synchronized void ended(Throwable error) {
    if (open == null) {
      return;
    }
    if (error != null) {
      open.error(error);
    }
    stop(outcome(error));
  }

  private String outcome(Throwable error) {
    if (error == null) {
      return "done";
    }
    if (error instanceof LeaseLostException) {
      return "lost";
    }
    if (error instanceof CancellationException) {
      return "cancelled";
    }
    return !granted && error instanceof LockHeldException ? "refused" : "failed";
  }

  /** There is no end to lock names, so they go to traces and not to meters. */
  private Observation start(String name) {
    return Observation.createNotStarted(name, registry)
        .parentObservation(parent)
        .lowCardinalityKeyValue("method", call.method().title())
        .lowCardinalityKeyValue("outcome", "open")
        .highCardinalityKeyValue("locks", String.join(", ", call.namesInOrder()))
        .start();
  }

  private void stop(String outcome) {
    open.lowCardinalityKeyValue("outcome", outcome).stop();
    open = null;
  }
}
