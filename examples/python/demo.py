"""usage: demo.py SERVER LOCK hold
demo.py SERVER LOCK count FILE TIMES"""

import sys
from pathlib import Path

from lockside.v1.lock_pb2_grpc import LockServiceStub
from lockside_client import LeaseLost, connect, lock


def hold(stub: LockServiceStub, name: str) -> None:
    with lock(stub, name, wait=300) as lease:
        print("holding", lease.token, flush=True)
        lease.ended.wait()
        print("lost", flush=True)


def increment(stub: LockServiceStub, name: str, counter: Path) -> None:
    with lock(stub, name, wait=300) as lease:
        value = int(counter.read_text())
        lease.check()
        counter.write_text(str(value + 1))


def main() -> None:
    match sys.argv[1:]:
        case [server, name, "hold"]:
            hold(connect(server), name)
        case [server, name, "count", file, times]:
            stub = connect(server)
            for _ in range(int(times)):
                increment(stub, name, Path(file))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    try:
        main()
    except LeaseLost:
        sys.exit(74)
