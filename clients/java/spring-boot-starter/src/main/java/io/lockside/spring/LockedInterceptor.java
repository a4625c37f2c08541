package io.lockside.spring;

import io.lockside.Lockside;
import io.micrometer.observation.ObservationRegistry;
import java.lang.reflect.Method;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.aop.ProxyMethodInvocation;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.BeanCreationNotAllowedException;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.core.env.Environment;
import org.springframework.util.function.SingletonSupplier;

/** Carries out {@link Locked}. */
final class LockedInterceptor implements MethodInterceptor {
  private final Environment environment;
  // Looked up late, as advisors are made before the beans that they would otherwise pull in can be processed.
  private final Supplier<Lockside> lockside;
  private final Supplier<LocksideProperties> properties;
  private final Supplier<ObservationRegistry> observations;
  private final Map<Method, LockedMethod> methods = new ConcurrentHashMap<>();

  LockedInterceptor(BeanFactory beans, Environment environment) {
    this.environment = environment;
    lockside = SingletonSupplier.of(() -> beans.getBean(Lockside.class));
    properties = SingletonSupplier.of(() -> beans.getBean(LocksideProperties.class));
    observations = SingletonSupplier.of(() -> findObservations(beans));
  }

  @Override
  public Object invoke(MethodInvocation invocation) throws Throwable {
    LockedMethod method = describe(invocation);
    List<String> names = method.namesFor(invocation.getThis(), invocation.getArguments());
    if (method.returns() == ReturnKind.MONO) {
      return MonoRun.of(lockside.get(), method, names, observations.get(), (ProxyMethodInvocation) invocation);
    }
    var call = new LockedCall(method, names);
    return new BlockingRun(lockside.get(), call, new CallObserver(observations.get(), call)).run(invocation);
  }

  private LockedMethod describe(MethodInvocation call) {
    Method method = AopUtils.getMostSpecificMethod(call.getMethod(), AopUtils.getTargetClass(call.getThis()));
    LocksideProperties defaults = properties.get();
    return methods.computeIfAbsent(
        method, key -> LockedMethod.of(key, defaults.leaseOptions(), defaults.maxWait(), environment));
  }

  private static ObservationRegistry findObservations(BeanFactory beans) {
    try {
      return beans.getBeanProvider(ObservationRegistry.class).getIfUnique(() -> ObservationRegistry.NOOP);
    } catch (BeanCreationNotAllowedException e) {
      // The first locked call has come during the shutdown, which must not fail it.
      return ObservationRegistry.NOOP;
    }
  }
}
