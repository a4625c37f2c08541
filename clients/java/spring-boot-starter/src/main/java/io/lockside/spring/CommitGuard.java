package io.lockside.spring;

import io.lockside.Lease;
import java.util.ArrayList;
import java.util.List;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.transaction.ConfigurableTransactionManager;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/**
 * Rolls back a transaction that began inside {@link Locked} methods if one of their leases is lost by its commit, and
 * tells those calls how it ended.
 */
final class CommitGuard implements TransactionExecutionListener, BeanPostProcessor {
  /** Boot gives its listeners only to the transaction manager that it makes itself. */
  @Override
  public Object postProcessBeforeInitialization(Object bean, String name) {
    if (bean instanceof PlatformTransactionManager
        && bean instanceof ConfigurableTransactionManager manager
        && !manager.getTransactionExecutionListeners().contains(this)) {
      var listeners = new ArrayList<>(manager.getTransactionExecutionListeners());
      listeners.add(this);
      manager.setTransactionExecutionListeners(listeners);
    }
    return bean;
  }

  @Override
  public void afterBegin(TransactionExecution transaction, Throwable beginFailure) {
    List<LockedCall> calls = CurrentLease.calls();
    if (beginFailure != null || calls.isEmpty() || !TransactionSynchronizationManager.isSynchronizationActive()) {
      return;
    }
    // A savepoint ends with the transaction around it, which may outlast these leases' use.
    if (!transaction.isNewTransaction()) {
      return;
    }
    TransactionSynchronizationManager.registerSynchronization(
        new TransactionSynchronization() {
          @Override
          public void beforeCommit(boolean readOnly) {
            calls.forEach(call -> call.leases().forEach(Lease::check));
          }

          @Override
          public void afterCompletion(int status) {
            if (!transaction.isReadOnly()) {
              calls.forEach(call -> call.transactionEnded(status));
            }
          }
        });
  }
}
