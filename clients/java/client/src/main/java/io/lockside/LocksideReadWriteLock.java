package io.lockside;

import java.util.concurrent.locks.ReadWriteLock;

/**
 * Many readers or one writer; readers queue behind a waiting writer. The write lock is {@link Lockside#getLock} of the
 * same name. A writer may also read, but a reader that asks to write gets an {@link IllegalStateException}.
 */
public record LocksideReadWriteLock(LocksideLock readLock, LocksideLock writeLock) implements ReadWriteLock {}
