"""A gRPC relay in front of a real server, for timings that a network gives only by chance."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from lockside.v1 import lock_pb2 as pb
from lockside.v1 import pipeline_pb2

from .server import Server

CUT = object()
END = object()


class Relay(grpc.GenericRpcHandler):
    """Passes every call on, records the requests, and can delay, change or lose the replies."""

    def __init__(self, server: Server) -> None:
        self.calls: list[str] = []
        # Changes each Lease on its way to the client, given the method's name.
        self.rewrite: Callable[[str, pb.Lease], None] = lambda _method, _lease: None
        self._upstream = server.channel
        self._requests: list[tuple[str, bytes]] = []
        self._lock = threading.Lock()
        self._delayed_methods: set[str] = set()
        self._delayed: list[tuple[queue.SimpleQueue[Any], Any]] = []
        self._open: set[queue.SimpleQueue[Any]] = set()
        self._server = grpc.server(ThreadPoolExecutor(64), [self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def close(self) -> None:
        self.cut()
        self._server.stop(None).wait()

    def delay(self, *methods: str) -> None:
        """Keeps back the replies of these methods."""
        with self._lock:
            self._delayed_methods = set(methods)

    @property
    def delayed(self) -> int:
        return len(self._delayed)

    def deliver(self) -> None:
        with self._lock:
            for outbox, reply in self._delayed:
                outbox.put(reply)
            self._delayed, self._delayed_methods = [], set()

    def cut(self) -> None:
        """Breaks every open call, and loses the replies that were kept back."""
        with self._lock:
            for outbox in self._open:
                outbox.put(CUT)
            self._delayed, self._delayed_methods = [], set()

    def acquires(self, name: str) -> list[pb.AcquireRequest]:
        batches = map(pipeline_pb2.PipelineRequest.FromString, self._sent("Pipeline"))
        requests = [call.acquire for batch in batches for call in batch.calls]
        requests += map(pb.AcquireRequest.FromString, self._sent("Acquire"))
        return [request for request in requests if request.name == name]

    def renewals(self) -> list[str]:
        """The lease ids of all Heartbeat requests, in order."""
        batches = map(pb.HeartbeatRequest.FromString, self._sent("Heartbeat"))
        return [lease_id for batch in batches for lease_id in batch.lease_ids]

    def _sent(self, method: str) -> list[bytes]:
        return [request for called, request in list(self._requests) if called == method]

    def service(self, details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any]":
        # On the wire, every kind of call is a stream of bytes in each direction.
        return grpc.stream_stream_rpc_method_handler(
            lambda requests, context: self._pass_on(details.method, requests, context)
        )

    def _pass_on(self, path: str, requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
        method = path.rpartition("/")[2]
        outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        with self._lock:
            self.calls.append(method)
            self._open.add(outbox)
        start: Any = self._upstream.stream_stream(path)
        upstream = start(self._recorded(method, requests))
        threading.Thread(target=self._pump, args=(method, upstream, outbox), daemon=True).start()
        if not context.add_callback(lambda: outbox.put(CUT)):
            outbox.put(CUT)
        try:
            while (reply := outbox.get()) is not END:
                if reply is CUT:
                    context.abort(grpc.StatusCode.UNAVAILABLE, "the relay cut the call")
                yield reply
            context.set_trailing_metadata(upstream.trailing_metadata())
            context.set_code(upstream.code())
            context.set_details(upstream.details())
        finally:
            upstream.cancel()
            with self._lock:
                self._open.discard(outbox)

    def _recorded(self, method: str, requests: Iterator[bytes]) -> Iterator[bytes]:
        with contextlib.suppress(grpc.RpcError):
            for request in requests:
                self._requests.append((method, request))
                yield request

    def _pump(self, method: str, upstream: Iterator[bytes], outbox: queue.SimpleQueue[Any]) -> None:
        def post(reply: Any) -> None:
            with self._lock:
                if method in self._delayed_methods:
                    self._delayed.append((outbox, reply))
                else:
                    outbox.put(reply)

        with contextlib.suppress(grpc.RpcError):
            for reply in upstream:
                post(self._rewritten(method, reply))
        post(END)

    def _rewritten(self, method: str, reply: bytes) -> bytes:
        if method == "Heartbeat":
            beat = pb.HeartbeatResponse.FromString(reply)
            for lease in beat.renewed:
                self.rewrite(method, lease)
            return beat.SerializeToString()
        if method == "Pipeline":
            batch = pipeline_pb2.PipelineResponse.FromString(reply)
            for one in batch.replies:
                if one.HasField("acquire"):
                    self.rewrite(method, one.acquire.lease)
            return batch.SerializeToString()
        return reply
