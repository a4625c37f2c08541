package io.lockside.spring;

import io.lockside.InvalidException;
import io.lockside.LockOptions;
import io.lockside.Lockside;
import io.lockside.LocksideLock;
import java.lang.reflect.Method;
import java.time.Duration;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Future;
import org.springframework.boot.convert.DurationStyle;
import org.springframework.context.expression.MethodBasedEvaluationContext;
import org.springframework.core.DefaultParameterNameDiscoverer;
import org.springframework.core.ParameterNameDiscoverer;
import org.springframework.core.ReactiveAdapterRegistry;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.env.Environment;
import org.springframework.expression.Expression;
import org.springframework.expression.ExpressionException;
import org.springframework.expression.spel.standard.SpelExpressionParser;
import org.springframework.scheduling.annotation.Async;

/** What the {@link Locked} of one method asks for. */
record LockedMethod(Method method, Expression name, LockOptions options, boolean shared) {
  private static final ParameterNameDiscoverer PARAMETERS = new DefaultParameterNameDiscoverer();

  static LockedMethod of(Method method, LockOptions defaults, Environment environment) {
    Locked locked = AnnotatedElementUtils.findMergedAnnotation(method, Locked.class);
    if (returnsEarly(method)) {
      throw invalid(method, "it returns before its work is done, so the lock would not cover the work");
    }
    try {
      LockOptions options = defaults;
      if (!locked.maxWait().isEmpty()) {
        options = options.maxWait(duration(locked.maxWait(), environment));
      }
      if (!locked.ttl().isEmpty()) {
        options = options.ttl(duration(locked.ttl(), environment));
      }
      Expression name = new SpelExpressionParser().parseExpression(locked.value());
      return new LockedMethod(method, name, options, locked.shared());
    } catch (ExpressionException | IllegalArgumentException e) {
      throw invalid(method, e.getMessage());
    }
  }

  LocksideLock lockFor(Lockside lockside, Object target, Object[] arguments) {
    var context =
        new MethodBasedEvaluationContext(target, method, arguments, PARAMETERS) {
          // SpEL takes an unknown variable as null, so a typo would give every call the lock "order/null".
          @Override
          public Object lookupVariable(String variable) {
            Object value = super.lookupVariable(variable);
            if (value == null) {
              throw invalid(method, "#" + variable + " is null, or is no parameter (names need javac -parameters)");
            }
            return value;
          }
        };
    String lock;
    try {
      lock = name.getValue(context, String.class);
    } catch (ExpressionException e) {
      throw invalid(method, "plain text needs single quotes in SpEL: " + e.getMessage());
    }
    if (lock == null) {
      throw invalid(method, "the lock's name is null");
    }
    return shared ? lockside.getReadWriteLock(lock, options).readLock() : lockside.getLock(lock, options);
  }

  /** An {@code @Async} method is locked in the thread that runs it, and its future only wraps the result. */
  private static boolean returnsEarly(Method method) {
    Class<?> type = method.getReturnType();
    if (Future.class.isAssignableFrom(type) || CompletionStage.class.isAssignableFrom(type)) {
      return !AnnotatedElementUtils.hasAnnotation(method, Async.class)
          && !AnnotatedElementUtils.hasAnnotation(method.getDeclaringClass(), Async.class);
    }
    return ReactiveAdapterRegistry.getSharedInstance().getAdapter(type) != null;
  }

  private static Duration duration(String text, Environment environment) {
    return DurationStyle.detectAndParse(environment.resolveRequiredPlaceholders(text));
  }

  private static InvalidException invalid(Method method, String problem) {
    return new InvalidException(
        "@Locked on " + method.getDeclaringClass().getSimpleName() + "." + method.getName() + ": " + problem);
  }
}
