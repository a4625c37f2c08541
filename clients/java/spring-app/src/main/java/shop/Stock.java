package shop;

import io.lockside.spring.LocksideLockRegistry;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/** Reads an order under its lock, through Spring Integration's registry. */
@RestController
public class Stock {
  private final LocksideLockRegistry locks;
  private final JdbcTemplate sql;

  Stock(LocksideLockRegistry locks, JdbcTemplate sql) {
    this.locks = locks;
    this.sql = sql;
  }

  @GetMapping("/orders/{id}")
  public int items(@PathVariable long id) throws InterruptedException {
    return locks.executeLocked(
        "order/" + id, () -> sql.queryForObject("select items from orders where id = ?", Integer.class, id));
  }
}
