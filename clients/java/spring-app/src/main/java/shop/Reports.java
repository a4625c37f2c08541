package shop;

import net.javacrumbs.shedlock.core.LockAssert;
import net.javacrumbs.shedlock.spring.annotation.SchedulerLock;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.stereotype.Component;

/** Every instance is due to report five times a second, and one of them does so in an hour. */
@Component
public class Reports {
  private final JdbcTemplate sql;

  Reports(JdbcTemplate sql) {
    this.sql = sql;
  }

  @Scheduled(fixedDelay = 200)
  @SchedulerLock(name = "report", lockAtLeastFor = "1h")
  public void report() {
    LockAssert.assertLocked();
    sql.update("insert into reports values (?)", ProcessHandle.current().pid());
  }

  /** On the same thread and at the same pace, so it shows how often an instance has tried. */
  @Scheduled(fixedDelay = 200)
  public void tick() {
    sql.update("insert into ticks values (?)", ProcessHandle.current().pid());
  }
}
