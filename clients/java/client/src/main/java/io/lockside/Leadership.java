package io.lockside;

import java.util.Optional;

/** What an observer knows of an election. */
public sealed interface Leadership {
  /** The holder of the election's lock, with the value of its campaign. */
  record Leader(String value, long token, String owner) implements Leadership {}

  /** Nobody leads. */
  record Vacant() implements Leadership {}

  /** The observer has lost touch, or has not heard yet. Anyone may lead. */
  record Unknown() implements Leadership {}

  /** The leader, if one is known. */
  default Optional<Leader> leader() {
    return this instanceof Leader leader ? Optional.of(leader) : Optional.empty();
  }
}
