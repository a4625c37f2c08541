# Written by the script `generate`. Do not edit.
import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from lockside._proto import lock_pb2 as _lock_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PipelineRequest(_message.Message):
    __slots__ = ("calls",)
    CALLS_FIELD_NUMBER: _ClassVar[int]
    calls: _containers.RepeatedCompositeFieldContainer[PipelineCall]
    def __init__(self, calls: _Optional[_Iterable[_Union[PipelineCall, _Mapping]]] = ...) -> None: ...

class PipelineResponse(_message.Message):
    __slots__ = ("replies",)
    REPLIES_FIELD_NUMBER: _ClassVar[int]
    replies: _containers.RepeatedCompositeFieldContainer[PipelineReply]
    def __init__(self, replies: _Optional[_Iterable[_Union[PipelineReply, _Mapping]]] = ...) -> None: ...

class PipelineCall(_message.Message):
    __slots__ = ("id", "acquire", "release", "extend", "cancel")
    ID_FIELD_NUMBER: _ClassVar[int]
    ACQUIRE_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    EXTEND_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    id: int
    acquire: _lock_pb2.AcquireRequest
    release: _lock_pb2.ReleaseRequest
    extend: _lock_pb2.ExtendRequest
    cancel: bool
    def __init__(self, id: _Optional[int] = ..., acquire: _Optional[_Union[_lock_pb2.AcquireRequest, _Mapping]] = ..., release: _Optional[_Union[_lock_pb2.ReleaseRequest, _Mapping]] = ..., extend: _Optional[_Union[_lock_pb2.ExtendRequest, _Mapping]] = ..., cancel: _Optional[bool] = ...) -> None: ...

class PipelineReply(_message.Message):
    __slots__ = ("id", "acquire", "release", "extend", "failure")
    ID_FIELD_NUMBER: _ClassVar[int]
    ACQUIRE_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    EXTEND_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    id: int
    acquire: _lock_pb2.AcquireResponse
    release: _lock_pb2.ReleaseResponse
    extend: _lock_pb2.ExtendResponse
    failure: PipelineFailure
    def __init__(self, id: _Optional[int] = ..., acquire: _Optional[_Union[_lock_pb2.AcquireResponse, _Mapping]] = ..., release: _Optional[_Union[_lock_pb2.ReleaseResponse, _Mapping]] = ..., extend: _Optional[_Union[_lock_pb2.ExtendResponse, _Mapping]] = ..., failure: _Optional[_Union[PipelineFailure, _Mapping]] = ...) -> None: ...

class PipelineFailure(_message.Message):
    __slots__ = ("code", "reason", "message", "retry_delay", "holder")
    CODE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RETRY_DELAY_FIELD_NUMBER: _ClassVar[int]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    code: int
    reason: str
    message: str
    retry_delay: _duration_pb2.Duration
    holder: _lock_pb2.Holder
    def __init__(self, code: _Optional[int] = ..., reason: _Optional[str] = ..., message: _Optional[str] = ..., retry_delay: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., holder: _Optional[_Union[_lock_pb2.Holder, _Mapping]] = ...) -> None: ...
