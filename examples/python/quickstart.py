import os
import grpc
from lockside.v1 import lock_pb2 as pb, lock_pb2_grpc as rpc

channel = grpc.insecure_channel(os.getenv("LOCKSIDE_SERVER", "127.0.0.1:7470"))
locks = rpc.LockServiceStub(channel)
lease = locks.Acquire(pb.AcquireRequest(name="invoice/42", wait={"seconds": 30})).lease
try:
    print("locked with token", lease.fencing_token)  # finish within lease.expires_in
finally:
    locks.Release(pb.ReleaseRequest(lease_id=lease.id))
