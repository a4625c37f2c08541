package io.lockside.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Holds a lock around a bean's method and outside its transaction. A thread may take the same lock again. Like
 * {@code @Transactional}, it applies to calls that come from another bean.
 *
 * <p>If the caller has a transaction open, the lock is kept until that has ended. A transaction whose lock has been
 * lost is rolled back.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.METHOD, ElementType.ANNOTATION_TYPE})
public @interface Locked {
  /** A SpEL expression for the lock's name, such as {@code "'order/' + #id"}. */
  String value();

  /** Such as "5s" or "${my.wait}"; "0" tries once. Empty means {@code lockside.max-wait}, or else no limit. */
  String maxWait() default "";

  /** How long the lock outlasts a process that has died. Empty means {@code lockside.ttl}, or else the server's. */
  String ttl() default "";

  /** Takes the read lock, which excludes only those who do not set this. */
  boolean shared() default false;
}
