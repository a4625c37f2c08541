# Written by the script `generate`. Do not edit.
from lockside._proto import load
from lockside._proto import lock_pb2

globals().update(load(
    b'\n\x1alockside/v1/pipeline.proto\x12\x0blockside.v1\x1a\x1egoogle/protobuf/durat'
    b'ion.proto\x1a\x16lockside/v1/lock.proto"B\n\x0fPipelineRequest\x12/\n\x05calls\x18\x01 '
    b'\x03(\x0b2\x19.lockside.v1.PipelineCallR\x05calls"H\n\x10PipelineResponse\x124\n\x07rep'
    b'lies\x18\x01 \x03(\x0b2\x1a.lockside.v1.PipelineReplyR\x07replies"\xeb\x01\n\x0cPipelineCall'
    b'\x12\x0e\n\x02id\x18\x01 \x01(\x03R\x02id\x127\n\x07acquire\x18\x02 \x01(\x0b2\x1b.lockside.v1.AcquireRequestH\x00'
    b'R\x07acquire\x127\n\x07release\x18\x03 \x01(\x0b2\x1b.lockside.v1.ReleaseRequestH\x00R\x07relea'
    b'se\x124\n\x06extend\x18\x04 \x01(\x0b2\x1a.lockside.v1.ExtendRequestH\x00R\x06extend\x12\x18\n\x06canc'
    b'el\x18\x05 \x01(\x08H\x00R\x06cancelB\t\n\x07request"\x8e\x02\n\rPipelineReply\x12\x0e\n\x02id\x18\x01 \x01(\x03R\x02id\x12'
    b'8\n\x07acquire\x18\x02 \x01(\x0b2\x1c.lockside.v1.AcquireResponseH\x00R\x07acquire\x128\n\x07rel'
    b'ease\x18\x03 \x01(\x0b2\x1c.lockside.v1.ReleaseResponseH\x00R\x07release\x125\n\x06extend\x18\x04 '
    b'\x01(\x0b2\x1b.lockside.v1.ExtendResponseH\x00R\x06extend\x128\n\x07failure\x18\x05 \x01(\x0b2\x1c.lo'
    b'ckside.v1.PipelineFailureH\x00R\x07failureB\x08\n\x06result"\xc0\x01\n\x0fPipelineFailu'
    b're\x12\x12\n\x04code\x18\x01 \x01(\x05R\x04code\x12\x16\n\x06reason\x18\x02 \x01(\tR\x06reason\x12\x18\n\x07message\x18\x03 \x01(\tR'
    b'\x07message\x12:\n\x0bretry_delay\x18\x04 \x01(\x0b2\x19.google.protobuf.DurationR\nretryD'
    b'elay\x12+\n\x06holder\x18\x05 \x01(\x0b2\x13.lockside.v1.HolderR\x06holder2^\n\x0fPipelineSer'
    b'vice\x12K\n\x08Pipeline\x12\x1c.lockside.v1.PipelineRequest\x1a\x1d.lockside.v1.Pip'
    b'elineResponse(\x010\x01b\x06proto3'
))
