package io.lockside;

import static io.lockside.Support.DEFAULTS;
import static io.lockside.Support.awaitWaiters;
import static io.lockside.Support.elsewhere;
import static io.lockside.Support.eventually;
import static io.lockside.Support.isFree;
import static io.lockside.Support.spawn;
import static java.util.concurrent.TimeUnit.DAYS;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.lockside.testing.LocksideExtension;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;

@ExtendWith(LocksideExtension.class)
class LocksideLockTest {
  @Test
  void threadsOfTwoClientsTakeTurns(Lockside one, Lockside two) throws Exception {
    var counter = new AtomicInteger();
    var tasks = IntStream.range(0, 8).mapToObj(i -> spawn(() -> add(i % 2 == 0 ? one : two, counter))).toList();
    for (var task : tasks) {
      task.result().get();
    }
    assertEquals(8 * 25, counter.get());
  }

  private static Void add(Lockside lockside, AtomicInteger counter) throws InterruptedException {
    var lock = lockside.getLock("a");
    for (int i = 0; i < 25; i++) {
      lock.lock();
      int read = counter.get();
      lockside.inspect("a");
      counter.set(read + 1);
      lock.unlock();
    }
    return null;
  }

  @Test
  void aThreadReentersThroughAnyLockOfTheName(Lockside lockside) throws Exception {
    var lock = lockside.getLock("a");
    lock.lock();
    assertTrue(lockside.getLock("a").tryLock());
    lock.unlock();
    assertTrue(lock.isHeldByCurrentThread());
    assertEquals(lock.lease().token(), lockside.inspect("a").holders().get(0).token());
    lock.unlock();
    assertTrue(isFree(lockside, "a"));
    assertThrows(IllegalMonitorStateException.class, lock::unlock);
  }

  @Test
  void anotherThreadCanNeitherEnterNorUnlock(Lockside lockside) throws Exception {
    var lock = lockside.getLock("a");
    lock.lock();
    elsewhere(
        () -> {
          assertFalse(lock.tryLock());
          assertFalse(lock.tryLock(Long.MIN_VALUE, DAYS));
          assertFalse(lock.tryLock(50, MILLISECONDS));
          assertFalse(lock.isHeldByCurrentThread());
          assertThrows(LockHeldException.class, lockside.getLock("a", DEFAULTS.maxWait(Duration.ZERO))::lock);
          return assertThrows(IllegalMonitorStateException.class, lock::unlock);
        });
    assertTrue(lock.isHeldByCurrentThread());
  }

  @Test
  void theLargestWaitEndsWithAnInterrupt(Lockside lockside) {
    var lock = lockside.getLock("a");
    lock.lock();
    var waiter = spawn(() -> lock.tryLock(Long.MAX_VALUE, DAYS));
    awaitWaiters(lockside, "a", 1);
    waiter.thread().interrupt();
    var failure = assertThrows(ExecutionException.class, waiter.result()::get);
    assertInstanceOf(InterruptedException.class, failure.getCause());
    awaitWaiters(lockside, "a", 0);
  }

  @Test
  void lockAndUnlockOutlastAnInterruptAndKeepIt(Lockside lockside) throws Exception {
    var lock = lockside.getLock("a");
    lock.lock();
    var waiter =
        spawn(
            () -> {
              lock.lock();
              lock.unlock();
              return Thread.interrupted();
            });
    awaitWaiters(lockside, "a", 1);
    waiter.thread().interrupt();
    lock.unlock();
    assertTrue(waiter.result().get());
    assertTrue(isFree(lockside, "a"));
  }

  @Test
  void aLostLockIsNotReenteredButCanBeTakenAnew(Lockside lockside) throws Exception {
    var lock = lockside.getLock("a");
    lock.lock();
    lock.lock();
    long token = lock.lease().token();
    lockside.revoke("a", token);
    lock.lease().lost().get();
    assertThrows(LeaseLostException.class, lock::lock);
    assertThrows(LeaseLostException.class, lock::unlock);
    assertThrows(LeaseLostException.class, lock::unlock);
    lock.lock();
    assertTrue(lock.lease().token() > token);
  }

  @Test
  void aThreadThatSkipsItsUnlockAfterALossFreesTheLockAndCanTakeItAgain(Lockside lockside) throws Exception {
    var lock = lockside.getLock("a", DEFAULTS.ttl(Duration.ofHours(1)));
    for (int round = 0; round < 3; round++) {
      lock.lock();
      assertEquals(1, lock.getHoldCount());
      lockside.revoke("a", lock.lease().token());
      lock.lease().lost().get();
      assertFalse(lock.isHeldByCurrentThread());
      eventually(() -> isFree(lockside, "a"));
    }
  }

  @Test
  void anOuterUnlockStillReportsALossThatAnInnerBlockHasSeen(Lockside lockside) throws Exception {
    var lock = lockside.getLock("a");
    lock.lock();
    lockside.revoke("a", lock.lease().token());
    lock.lease().lost().get();
    assertEquals(0, lock.getHoldCount());
    lock.lock();
    lock.unlock();
    assertThrows(LeaseLostException.class, lock::unlock);
    assertThrows(IllegalMonitorStateException.class, lock::unlock);
  }

  @Test
  void aLockThatWasLeftToRunOutCanBeTakenAgain(Lockside lockside) throws Exception {
    var lock = lockside.getLock("a");
    lock.lock(1500, MILLISECONDS);
    Lease first = lock.lease();
    first.lost().get();
    eventually(() -> isFree(lockside, "a"));
    assertTrue(lock.tryLock(60_000, -1, MILLISECONDS));
    assertTrue(lock.lease().token() > first.token());
    assertEquals(1, lock.getHoldCount());
  }

  @Test
  void eachModeSaysWhetherItIsLockedAndHowOften(Lockside lockside, Lockside other) {
    var mine = lockside.getReadWriteLock("a");
    var theirs = other.getReadWriteLock("a");
    assertEquals(List.of(false, false), List.of(theirs.readLock().isLocked(), theirs.writeLock().isLocked()));
    mine.readLock().lock();
    mine.readLock().lock();
    assertEquals(List.of(true, false), List.of(theirs.readLock().isLocked(), theirs.writeLock().isLocked()));
    assertEquals(List.of(2, 0), List.of(mine.readLock().getHoldCount(), mine.writeLock().getHoldCount()));
    assertEquals(0, theirs.readLock().getHoldCount());
    mine.readLock().unlock();
    mine.readLock().unlock();
    mine.writeLock().lock();
    assertEquals(List.of(false, true), List.of(theirs.readLock().isLocked(), theirs.writeLock().isLocked()));
  }

  @Test
  void locksOfOneNameModeAndClientAreEqual(Lockside lockside, Lockside other) {
    var lock = lockside.getLock("a");
    assertTrue(new HashSet<>(List.of(lock)).contains(lockside.getReadWriteLock("a").writeLock()));
    assertNotEquals(lock, lockside.getReadWriteLock("a").readLock());
    assertNotEquals(lock, lockside.getLock("b"));
    assertNotEquals(lock, other.getLock("a"));
  }

  @Test
  void readersShareAndReenterPastAWaitingWriter(Lockside lockside, Lockside other) throws Exception {
    var read = lockside.getReadWriteLock("a").readLock();
    var otherRead = other.getReadWriteLock("a").readLock();
    read.lock();
    assertTrue(otherRead.tryLock());
    otherRead.unlock();
    var writer = spawn(() -> lockside.getLock("a").tryLock(1, DAYS));
    awaitWaiters(lockside, "a", 1);
    assertFalse(otherRead.tryLock());
    assertTrue(read.tryLock());
    read.unlock();
    read.unlock();
    assertTrue(writer.result().get());
  }

  @Test
  void aWriterMayGoOnReadingButAReaderMayNotWrite(Lockside lockside, Lockside other) throws Exception {
    var both = lockside.getReadWriteLock("a");
    both.writeLock().lock();
    assertThrows(IllegalMonitorStateException.class, both.readLock()::unlock);
    both.readLock().lock();
    both.writeLock().unlock();
    assertFalse(other.getLock("a").tryLock());
    both.readLock().unlock();
    assertTrue(isFree(lockside, "a"));

    both.readLock().lock();
    assertThrows(IllegalStateException.class, both.writeLock()::lock);
    assertThrows(InvalidException.class, () -> lockside.getLock("a", DEFAULTS.semaphore(2)));
  }
}
