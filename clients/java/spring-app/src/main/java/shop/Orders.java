package shop;

import io.lockside.spring.Locked;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;

/** Adds to an order, through a second bean that takes the same lock. */
@RestController
public class Orders {
  private final Items items;

  Orders(Items items) {
    this.items = items;
  }

  @PostMapping("/orders/{id}/pairs")
  @Locked("'order/' + #id")
  @Transactional
  public int addPair(@PathVariable long id) {
    items.add(id);
    return items.add(id);
  }
}
