package io.lockside.spring;

import io.lockside.Lease;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;

/** Plumbing for work that goes on after its method has returned. */
final class Futures {
  private Futures() {}

  /** Gives a loss among the leases, or null. */
  static CompletableFuture<Throwable> closeAll(List<Lease> leases) {
    return CompletableFuture.allOf(leases.stream().map(Lease::closeAsync).toArray(CompletableFuture<?>[]::new))
        .handle((closed, loss) -> unwrapped(loss));
  }

  static Throwable unwrapped(Throwable error) {
    return error instanceof CompletionException && error.getCause() != null ? error.getCause() : error;
  }

  /** A plain Future has no callback, so this thread waits for it. */
  static CompletionStage<?> asStage(Object future) {
    if (future instanceof CompletionStage<?> stage) {
      return stage;
    }
    boolean interrupted = false;
    try {
      // An interrupt does not stop the work, so it must not end the lock.
      while (true) {
        try {
          return CompletableFuture.completedFuture(((Future<?>) future).get());
        } catch (InterruptedException e) {
          interrupted = true;
        }
      }
    } catch (ExecutionException e) {
      return CompletableFuture.failedFuture(e.getCause() == null ? e : e.getCause());
    } catch (CancellationException e) {
      return CompletableFuture.failedFuture(e);
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }
}
