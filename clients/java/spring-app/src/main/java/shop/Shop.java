package shop;

import net.javacrumbs.shedlock.spring.annotation.EnableSchedulerLock;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.scheduling.annotation.EnableScheduling;

/** A small service that runs as several instances on one database. */
@SpringBootApplication(proxyBeanMethods = false)
@EnableScheduling
@EnableSchedulerLock(defaultLockAtMostFor = "2h")
public final class Shop {
  private Shop() {}

  public static void main(String[] args) {
    SpringApplication.run(Shop.class, args);
  }
}
