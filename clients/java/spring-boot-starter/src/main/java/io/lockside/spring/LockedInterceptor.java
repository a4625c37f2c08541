package io.lockside.spring;

import io.lockside.Lease;
import io.lockside.LeaseLostException;
import io.lockside.Lockside;
import io.lockside.LocksideLock;
import java.lang.reflect.Method;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.core.env.Environment;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.util.function.SingletonSupplier;

/** Carries out {@link Locked}. */
final class LockedInterceptor implements MethodInterceptor {
  private final BeanFactory beans;
  private final Environment environment;
  // Looked up late, as advisors are made before the beans that they would otherwise pull in can be processed.
  private final Supplier<Lockside> lockside;
  private final Map<Method, LockedMethod> methods = new ConcurrentHashMap<>();

  LockedInterceptor(BeanFactory beans, Environment environment) {
    this.beans = beans;
    this.environment = environment;
    lockside = SingletonSupplier.of(() -> beans.getBean(Lockside.class));
  }

  @Override
  public Object invoke(MethodInvocation call) throws Throwable {
    LocksideLock lock = describe(call).lockFor(lockside.get(), call.getThis(), call.getArguments());
    try {
      lock.lockInterruptibly();
    } catch (InterruptedException e) {
      // The method need not declare that exception.
      Thread.currentThread().interrupt();
      throw new CancellationException("interrupted while waiting for " + lock);
    }
    Object result;
    CurrentLease.push(lock.lease());
    try {
      keepForOpenTransaction(lock);
      result = call.proceed();
    } catch (Throwable error) {
      try {
        lock.unlock();
      } catch (LeaseLostException loss) {
        error.addSuppressed(loss);
      }
      throw error;
    } finally {
      CurrentLease.pop();
    }
    lock.unlock();
    return result;
  }

  private LockedMethod describe(MethodInvocation call) {
    Method method = AopUtils.getMostSpecificMethod(call.getMethod(), AopUtils.getTargetClass(call.getThis()));
    return methods.computeIfAbsent(
        method, key -> LockedMethod.of(key, beans.getBean(LocksideProperties.class).lockOptions(), environment));
  }

  /** Without this the next holder could read before the caller's transaction had committed this method's writes. */
  private static void keepForOpenTransaction(LocksideLock lock) {
    if (!TransactionSynchronizationManager.isActualTransactionActive()
        || !TransactionSynchronizationManager.isSynchronizationActive()) {
      return;
    }
    lock.lock();
    Lease lease = lock.lease();
    TransactionSynchronizationManager.registerSynchronization(
        new TransactionSynchronization() {
          @Override
          public void beforeCommit(boolean readOnly) {
            lease.check();
          }

          @Override
          public void afterCompletion(int status) {
            try {
              lock.unlock();
            } catch (LeaseLostException loss) {
              // Spring logs what is thrown here, which is news only if the transaction stands.
              if (status != STATUS_ROLLED_BACK) {
                throw loss;
              }
            }
          }
        });
  }
}
