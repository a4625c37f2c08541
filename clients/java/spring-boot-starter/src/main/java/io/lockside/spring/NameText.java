package io.lockside.spring;

import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.core.convert.TypeDescriptor;
import org.springframework.expression.AccessException;
import org.springframework.expression.EvaluationContext;
import org.springframework.expression.EvaluationException;
import org.springframework.expression.MethodExecutor;
import org.springframework.expression.TypeConverter;
import org.springframework.expression.TypedValue;
import org.springframework.expression.spel.ExpressionState;
import org.springframework.expression.spel.SpelNode;
import org.springframework.expression.spel.ast.OpPlus;
import org.springframework.expression.spel.ast.SpelNodeImpl;
import org.springframework.expression.spel.support.ReflectiveMethodResolver;
import org.springframework.expression.spel.support.StandardEvaluationContext;
import org.springframework.expression.spel.support.StandardTypeConverter;

/** Stands wherever SpEL turns a value into text, and refuses one whose text does not tell what it is about. */
final class NameText {
  private static final Set<String> TEXT_METHODS =
      Set.of("concat", "format", "formatted", "join", "toString", "valueOf");
  private static final TypeConverter STANDARD = new StandardTypeConverter();
  private static final TypeDescriptor TEXT = TypeDescriptor.valueOf(String.class);

  private NameText() {}

  /** Checks the operands of every plus. SpEL has no hook for them: it turns null into "null" and asks no converter. */
  static void guardOperands(SpelNode node) {
    for (int i = 0; i < node.getChildCount(); i++) {
      guardOperands(node.getChild(i));
    }
    if (node instanceof OpPlus) {
      var operands = (SpelNodeImpl[]) new DirectFieldAccessor(node).getPropertyValue("children");
      Arrays.setAll(operands, i -> new Operand(operands[i]));
    }
  }

  static void guardMethods(StandardEvaluationContext context) {
    context.setMethodResolvers(List.of(new Methods()));
  }

  static String of(Object value) {
    check(value);
    var type = TypeDescriptor.forObject(value);
    return STANDARD.canConvert(type, TEXT) ? (String) STANDARD.convertValue(value, type, TEXT) : value.toString();
  }

  private static void check(Object value) {
    if (value == null) {
      throw new EvaluationException("a part of the lock's name is null");
    } else if (value instanceof Optional<?> optional) {
      check(optional.orElse(null));
    } else if (value instanceof Object[] parts) {
      Arrays.stream(parts).forEach(NameText::check);
    } else if (value instanceof Collection<?> parts) {
      parts.forEach(NameText::check);
    } else if (!value.getClass().isArray() && hasNoText(value)) {
      throw new EvaluationException(
          value.getClass().getName() + " has no toString, so each object would get a lock of its own");
    }
  }

  private static boolean hasNoText(Object value) {
    return value.toString().equals(value.getClass().getName() + "@" + Integer.toHexString(value.hashCode()));
  }

  private static final class Operand extends SpelNodeImpl {
    Operand(SpelNodeImpl operand) {
      super(operand.getStartPosition(), operand.getEndPosition(), operand);
    }

    @Override
    public TypedValue getValueInternal(ExpressionState state) {
      TypedValue value = children[0].getValueInternal(state);
      check(value.getValue());
      return value;
    }

    @Override
    public String toStringAST() {
      return children[0].toStringAST();
    }
  }

  private static final class Methods extends ReflectiveMethodResolver {
    @Override
    public MethodExecutor resolve(EvaluationContext context, Object target, String name, List<TypeDescriptor> types)
        throws AccessException {
      MethodExecutor method = super.resolve(context, target, name, types);
      if (method == null || !TEXT_METHODS.contains(name)) {
        return method;
      }
      return (callContext, callTarget, arguments) -> {
        check(arguments.length == 0 ? callTarget : arguments);
        return method.execute(callContext, callTarget, arguments);
      };
    }
  }
}
