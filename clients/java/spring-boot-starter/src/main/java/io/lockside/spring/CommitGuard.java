package io.lockside.spring;

import io.lockside.Lease;
import java.util.List;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** Rolls back a transaction that began inside {@link Locked} methods if one of their leases is lost by its commit. */
final class CommitGuard implements TransactionExecutionListener {
  @Override
  public void afterBegin(TransactionExecution transaction, Throwable beginFailure) {
    List<Lease> leases = CurrentLease.all();
    if (beginFailure != null || leases.isEmpty() || !TransactionSynchronizationManager.isSynchronizationActive()) {
      return;
    }
    TransactionSynchronizationManager.registerSynchronization(
        new TransactionSynchronization() {
          @Override
          public void beforeCommit(boolean readOnly) {
            leases.forEach(Lease::check);
          }
        });
  }
}
