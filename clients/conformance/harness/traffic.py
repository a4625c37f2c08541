"""The requests that a library has sent through a relay."""

from lockside.v1 import lock_pb2 as pb
from lockside.v1 import pipeline_pb2


class Traffic:
    """Each list is in the order of arrival, and has the requests that were refused too."""

    def __init__(self) -> None:
        self._requests: list[tuple[str, bytes]] = []

    def record(self, method: str, request: bytes) -> None:
        self._requests.append((method, request))

    def count(self, method: str) -> int:
        return len(self._sent(method))

    def acquires(self, name: str) -> list[pb.AcquireRequest]:
        requests = [call.acquire for call in self._pipeline_calls()]
        requests += map(pb.AcquireRequest.FromString, self._sent("Acquire"))
        for several in map(pb.AcquireAllRequest.FromString, self._sent("AcquireAll")):
            requests += several.requests
        return [request for request in requests if request.name == name]

    def withdrawals(self, name: str) -> list[pb.WithdrawRequest]:
        requests = map(pb.WithdrawRequest.FromString, self._sent("Withdraw"))
        return [request for request in requests if request.name == name]

    def releases(self) -> list[str]:
        requests = [call.release for call in self._pipeline_calls() if call.HasField("release")]
        requests += map(pb.ReleaseRequest.FromString, self._sent("Release"))
        return [request.lease_id for request in requests]

    def heartbeats(self) -> list[pb.HeartbeatRequest]:
        return list(map(pb.HeartbeatRequest.FromString, self._sent("Heartbeat")))

    def renewals(self) -> list[str]:
        return [lease_id for beat in self.heartbeats() for lease_id in beat.lease_ids]

    def stopping(self) -> list[str]:
        return [lease_id for beat in self.heartbeats() for lease_id in beat.stopping_lease_ids]

    def _pipeline_calls(self) -> list[pipeline_pb2.PipelineCall]:
        batches = map(pipeline_pb2.PipelineRequest.FromString, self._sent("Pipeline"))
        return [call for batch in batches for call in batch.calls]

    def _sent(self, method: str) -> list[bytes]:
        return [request for called, request in list(self._requests) if called == method]
