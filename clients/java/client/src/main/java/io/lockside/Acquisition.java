package io.lockside;

import io.lockside.v1.AcquireRequest;
import java.util.List;

/** What taking one lock and taking several have in common: nothing is left behind by a call that does not succeed. */
abstract class Acquisition extends Call<List<Lease>> {
  private final List<AcquireRequest> requests;
  /** An unanswered try may have left a grant, or a place in the queue. */
  private boolean inDoubt;

  Acquisition(Engine engine, List<AcquireRequest> requests, long wait) {
    super(engine, wait);
    this.requests = requests;
  }

  /** Cancels the open try. True if its outcome is still to come. */
  abstract boolean cancelAttempt();

  final List<AcquireRequest> requests() {
    return requests;
  }

  final void granted(List<io.lockside.v1.Lease> grants, long asked) {
    inDoubt = false;
    var leases = grants.stream().map(grant -> new Lease(engine(), grant, asked)).toList();
    if (!isOver() && !leases.stream().allMatch(Lease::isHeld)) {
      // The answer came too late to be of use. The same secret gets a renewed lease, or a new one.
      inDoubt = true;
      attempt();
    } else if (!isOver() && succeed(leases)) {
      leases.forEach(engine().renewer()::add);
    } else {
      leases.forEach(Lease::giveBack);
    }
  }

  final void refused(Failure failure, boolean sent) {
    inDoubt = failure.isTransient() && inDoubt || sent && failure.isInDoubt();
    if (isOver()) {
      sweep();
    } else {
      fail(failure);
    }
  }

  @Override
  final void withdraw() {
    if (!cancelAttempt()) {
      sweep();
    }
  }

  private void sweep() {
    if (inDoubt) {
      inDoubt = false;
      requests.forEach(request -> new Sweep(engine(), request).start());
    }
  }
}
