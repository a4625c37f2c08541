package shop;

import io.lockside.spring.Locked;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

/** Reads and then writes, which loses updates unless the lock is held until the commit. */
@Service
public class Items {
  private final JdbcTemplate sql;

  Items(JdbcTemplate sql) {
    this.sql = sql;
  }

  @Locked("'order/' + #order")
  @Transactional
  public int add(long order) {
    int items = sql.queryForObject("select items from orders where id = ?", Integer.class, order) + 1;
    sql.update("update orders set items = ? where id = ?", items, order);
    return items;
  }
}
