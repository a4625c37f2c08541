package io.lockside.spring;

import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.stream.Stream;
import org.springframework.context.expression.MethodBasedEvaluationContext;
import org.springframework.core.DefaultParameterNameDiscoverer;
import org.springframework.core.ParameterNameDiscoverer;
import org.springframework.core.env.Environment;
import org.springframework.expression.EvaluationException;
import org.springframework.expression.Expression;
import org.springframework.expression.spel.SpelEvaluationException;
import org.springframework.expression.spel.SpelMessage;
import org.springframework.expression.spel.standard.SpelExpressionParser;

/** The expressions of one {@link Locked}. What is wrong with them is an {@code ExpressionException}. */
record LockNames(Method method, List<Expression> expressions) {
  private static final int MAX_NAMES = 64;
  private static final ParameterNameDiscoverer PARAMETERS = new DefaultParameterNameDiscoverer();

  static LockNames parse(Method method, String[] sources, Environment environment) {
    if (sources.length == 0) {
      throw new EvaluationException("it names no lock");
    }
    var resolved = Arrays.stream(sources).map(environment::resolveRequiredPlaceholders);
    return new LockNames(method, resolved.map(LockNames::parseGuarded).toList());
  }

  private static Expression parseGuarded(String source) {
    var expression = new SpelExpressionParser().parseRaw(source);
    NameText.guardOperands(expression.getAST());
    return expression;
  }

  /** As they are written, each once. */
  List<String> evaluate(Object target, Object[] arguments) {
    var context =
        new MethodBasedEvaluationContext(target, method, arguments, PARAMETERS) {
          // SpEL takes an unknown variable as null, which would hide a typo.
          @Override
          public Object lookupVariable(String variable) {
            Object value = super.lookupVariable(variable);
            if (value == null) {
              throw new EvaluationException(
                  "#" + variable + " is null, or is no parameter (names need javac -parameters)");
            }
            return value;
          }
        };
    NameText.guardMethods(context);
    List<String> names;
    try {
      names = expressions.stream().flatMap(one -> each(one.getValue(context))).map(NameText::of).distinct().toList();
    } catch (SpelEvaluationException e) {
      if (e.getMessageCode() == SpelMessage.PROPERTY_OR_FIELD_NOT_READABLE) {
        throw new EvaluationException("plain text needs single quotes in SpEL: " + e.getMessage());
      }
      throw e;
    }
    if (names.isEmpty() || names.size() > MAX_NAMES) {
      throw new EvaluationException("it takes 1 to " + MAX_NAMES + " locks, not " + names.size());
    }
    return names;
  }

  private static Stream<?> each(Object value) {
    if (value instanceof Collection<?> names) {
      return names.stream();
    }
    return value instanceof Object[] names ? Arrays.stream(names) : Stream.of(value);
  }
}
