package io.lockside.spring;

import io.lockside.InvalidException;
import io.lockside.LockOptions;
import java.lang.reflect.Modifier;
import java.time.Duration;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.core.env.Environment;
import org.springframework.util.ReflectionUtils;

/** Stops the application from starting with a {@link Locked} that cannot work. */
final class LockedValidator implements BeanPostProcessor {
  private static final int NOT_PROXIED = Modifier.PRIVATE | Modifier.STATIC | Modifier.FINAL;

  private final Environment environment;

  LockedValidator(Environment environment) {
    this.environment = environment;
  }

  @Override
  public Object postProcessBeforeInitialization(Object bean, String name) {
    if (AnnotationUtils.isCandidateClass(bean.getClass(), Locked.class)) {
      ReflectionUtils.doWithMethods(
          bean.getClass(),
          method -> {
            if ((method.getModifiers() & NOT_PROXIED) != 0) {
              throw new InvalidException("@Locked cannot apply to a private, static or final method: " + method);
            }
            LockedMethod.of(method, LockOptions.defaults(), Duration.ZERO, environment);
          },
          ReflectionUtils.USER_DECLARED_METHODS.and(
              method -> AnnotatedElementUtils.hasAnnotation(method, Locked.class)));
    }
    return bean;
  }
}
