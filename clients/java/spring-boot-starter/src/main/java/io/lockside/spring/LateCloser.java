package io.lockside.spring;

import io.lockside.Lockside;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.beans.factory.config.BeanDefinition;
import org.springframework.beans.factory.config.BeanFactoryPostProcessor;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.beans.factory.support.AbstractBeanDefinition;

/**
 * Closes the context's clients after its other beans. An executor that waits for {@link Locked} work does not depend on
 * the client, so Spring could close the client first. But it destroys beans in the reverse order of their making, and
 * makes a factory post-processor before all ordinary ones.
 */
final class LateCloser implements BeanFactoryPostProcessor, BeanPostProcessor, DisposableBean {
  private final Set<String> names = ConcurrentHashMap.newKeySet();
  private final List<Lockside> clients = new CopyOnWriteArrayList<>();

  @Override
  public void postProcessBeanFactory(ConfigurableListableBeanFactory beans) {
    for (String name : beans.getBeanNamesForType(Lockside.class, false, false)) {
      if (beans.containsBeanDefinition(name) && isClosedBySpring(beans.getBeanDefinition(name))) {
        beans.getBeanDefinition(name).setDestroyMethodName("");
        names.add(name);
      }
    }
  }

  private static boolean isClosedBySpring(BeanDefinition definition) {
    String method = definition.getDestroyMethodName();
    return AbstractBeanDefinition.INFER_METHOD.equals(method) || "close".equals(method);
  }

  @Override
  public Object postProcessAfterInitialization(Object bean, String name) {
    if (bean instanceof Lockside client && names.contains(name)) {
      clients.add(client);
    }
    return bean;
  }

  @Override
  public void destroy() {
    clients.forEach(Lockside::close);
  }
}
