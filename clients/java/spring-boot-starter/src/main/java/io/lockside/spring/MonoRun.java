package io.lockside.spring;

import io.lockside.Lease;
import io.lockside.LockOptions;
import io.lockside.Lockside;
import io.micrometer.observation.ObservationRegistry;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.aop.ProxyMethodInvocation;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.core.publisher.Signal;
import reactor.core.scheduler.Schedulers;

/** One subscription to a {@link Locked} method's Mono. No thread waits, and the body runs once it has the locks. */
final class MonoRun {
  /** The key under which Reactor's context has the calls around this one, for re-entry. */
  private static final Object CALLS = new Object();

  private final Lockside lockside;
  private final LockedCall call;
  private final List<LockedCall> outer;
  private final CallObserver observer;
  private final long began = System.nanoTime();
  private CompletableFuture<Lease> pending;
  private boolean cancelled;

  private MonoRun(Lockside lockside, LockedCall call, List<LockedCall> outer, ObservationRegistry observations) {
    this.lockside = lockside;
    this.call = call;
    this.outer = outer;
    observer = new CallObserver(observations, call);
  }

  /** It returns an Object, so that the caller loads without Reactor. */
  static Object of(
      Lockside lockside,
      LockedMethod method,
      List<String> names,
      ObservationRegistry observations,
      ProxyMethodInvocation invocation) {
    return Mono.deferContextual(
        context -> {
          List<LockedCall> upstream = context.getOrDefault(CALLS, List.of());
          var outer = Stream.concat(upstream.stream(), CurrentLease.calls().stream()).distinct().toList();
          var run = new MonoRun(lockside, new LockedCall(method, names), outer, observations);
          return run.run(invocation.invocableClone());
        });
  }

  private Mono<Object> run(MethodInvocation invocation) {
    List<LockedCall> calls = CurrentLease.with(outer, call);
    return Flux.fromIterable(call.namesInOrder())
        .concatMap(name -> Mono.fromFuture(() -> acquire(name), true))
        .then()
        // A body that blocks must not hold up the threads that deliver grants.
        .publishOn(Schedulers.boundedElastic())
        .then(Mono.defer(() -> proceed(calls, invocation)))
        .contextWrite(context -> context.put(CALLS, calls))
        .materialize()
        .flatMap(this::finish)
        .doOnCancel(this::cancel);
  }

  private synchronized CompletableFuture<Void> acquire(String name) {
    if (cancelled) {
      return new CompletableFuture<>();
    }
    LockOptions options = call.method().inMode(call.method().optionsSince(began));
    Lease parent = CurrentLease.parent(outer, name);
    pending = parent == null ? lockside.acquireAsync(name, options) : parent.reenterAsync(options);
    return pending.thenAccept(this::keep).exceptionallyCompose(this::unlessCancelled);
  }

  /** Reactor logs an error that comes after a cancel, so the cancel's own is held back. */
  private synchronized CompletableFuture<Void> unlessCancelled(Throwable error) {
    return cancelled ? new CompletableFuture<>() : CompletableFuture.failedFuture(error);
  }

  /** Under the same monitor as the cancel, so one of the two closes a grant that crosses it. */
  private synchronized void keep(Lease lease) {
    if (cancelled) {
      lease.closeAsync();
    } else {
      call.put(lease);
    }
  }

  private Mono<Object> proceed(List<LockedCall> calls, MethodInvocation invocation) {
    observer.granted();
    try {
      Object work = CurrentLease.proceed(calls, invocation);
      return work == null ? Mono.error(call.method().invalid("it returned null")) : ((Mono<?>) work).cast(Object.class);
    } catch (Throwable e) {
      return Mono.error(e);
    }
  }

  private Mono<Object> finish(Signal<Object> end) {
    var outcome = Futures.closeAll(call.leases()).thenApply(loss -> call.outcome(end.getThrowable(), loss));
    return Mono.fromFuture(outcome.whenComplete((error, never) -> observer.ended(error)), true)
        .flatMap(Mono::error)
        .switchIfEmpty(Mono.justOrEmpty(end.get()));
  }

  private void cancel() {
    CompletableFuture<Lease> open;
    synchronized (this) {
      cancelled = true;
      open = pending;
    }
    if (open != null) {
      open.cancel(false);
    }
    Futures.closeAll(call.leases());
    observer.ended(new CancellationException("the subscriber has gone"));
  }
}
