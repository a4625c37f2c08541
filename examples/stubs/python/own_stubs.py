"""Takes a lock with nothing but generated stubs. Usage: own_stubs.py ADDRESS"""

import sys

import grpc
from lockside.v1 import lock_pb2 as pb
from lockside.v1 import lock_pb2_grpc as rpc

address = sys.argv[1]
channel = grpc.insecure_channel(address, [("grpc.default_authority", "localhost")])
locks = rpc.LockServiceStub(channel)
lease = locks.Acquire(pb.AcquireRequest(name="invoice/42", wait={"seconds": 30})).lease
try:
    print("locked with token", lease.fencing_token)  # Finish within lease.expires_in.
finally:
    locks.Release(pb.ReleaseRequest(lease_id=lease.id))
