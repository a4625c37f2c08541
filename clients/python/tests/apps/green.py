"""Works under gevent or eventlet. Arguments: the library, and when to patch: first or late."""

import importlib
import sys
import warnings

library, moment = sys.argv[1:]
warnings.simplefilter("ignore")  # eventlet advises against itself.
green = importlib.import_module(library)


def patch():
    if library == "gevent":
        importlib.import_module("gevent.monkey").patch_all()
    else:
        green.monkey_patch()


if moment == "first":
    patch()
lockside = importlib.import_module("lockside")
client = lockside.Client()
if moment == "late":
    client.list()
    patch()
threading, time = importlib.import_module("threading"), importlib.import_module("time")
logging = importlib.import_module("logging")


def join(thread):
    return thread.get() if library == "gevent" else thread.wait()


def until(condition):
    while not condition():
        time.sleep(0.01)


def waiters_let_others_run():
    total = [0]

    def add():
        with client.lock("count"):
            seen = total[0]
            time.sleep(0.001)
            total[0] = seen + 1

    with client.lock("count"):
        adders = [green.spawn(add) for _ in range(50)]
        until(lambda: client.inspect("count").waiter_count == 50)
    for adder in adders:
        join(adder)
    return total == [50]


def work_that_never_yields_keeps_its_lease():
    with client.lock("busy", ttl=3) as lease:
        end = time.monotonic() + 4
        while time.monotonic() < end:
            pass
        return lease.held


def a_timeout_leaves_the_queue():
    with client.lock("taken"):
        with green.Timeout(0.2, False):
            client.acquire("taken")
            return False
        until(lambda: client.inspect("taken").waiter_count == 0)
    return True


def a_loss_is_logged_and_called_back_beside_the_work():
    records, lost = [], threading.Event()
    handler = logging.Handler()
    handler.emit = records.append
    logging.getLogger("lockside").addHandler(handler)
    lease = client.acquire("revoked")
    lease.on_lost(lambda: client.inspect("revoked").holders and lost.set())
    client.revoke("revoked", lease.token)
    until(lambda: records)
    return lost.wait(60) and "revoked" in records[0].getMessage()


print(waiters_let_others_run())
print(work_that_never_yields_keeps_its_lease())
print(a_timeout_leaves_the_queue())
print(a_loss_is_logged_and_called_back_beside_the_work())
