package io.lockside.internal.v1;

import static io.grpc.MethodDescriptor.generateFullMethodName;

/**
 */
@io.grpc.stub.annotations.GrpcGenerated
public final class LockServiceGrpc {

  private LockServiceGrpc() {}

  public static final java.lang.String SERVICE_NAME = "lockside.v1.LockService";

  // Static method descriptors that strictly reflect the proto.
  private static volatile io.grpc.MethodDescriptor<io.lockside.internal.v1.AcquireRequest,
      io.lockside.internal.v1.AcquireResponse> getAcquireMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Acquire",
      requestType = io.lockside.internal.v1.AcquireRequest.class,
      responseType = io.lockside.internal.v1.AcquireResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.lockside.internal.v1.AcquireRequest,
      io.lockside.internal.v1.AcquireResponse> getAcquireMethod() {
    io.grpc.MethodDescriptor<io.lockside.internal.v1.AcquireRequest, io.lockside.internal.v1.AcquireResponse> getAcquireMethod;
    if ((getAcquireMethod = LockServiceGrpc.getAcquireMethod) == null) {
      synchronized (LockServiceGrpc.class) {
        if ((getAcquireMethod = LockServiceGrpc.getAcquireMethod) == null) {
          LockServiceGrpc.getAcquireMethod = getAcquireMethod =
              io.grpc.MethodDescriptor.<io.lockside.internal.v1.AcquireRequest, io.lockside.internal.v1.AcquireResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Acquire"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.AcquireRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.AcquireResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LockServiceMethodDescriptorSupplier("Acquire"))
              .build();
        }
      }
    }
    return getAcquireMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.lockside.internal.v1.AcquireAllRequest,
      io.lockside.internal.v1.AcquireAllResponse> getAcquireAllMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "AcquireAll",
      requestType = io.lockside.internal.v1.AcquireAllRequest.class,
      responseType = io.lockside.internal.v1.AcquireAllResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.lockside.internal.v1.AcquireAllRequest,
      io.lockside.internal.v1.AcquireAllResponse> getAcquireAllMethod() {
    io.grpc.MethodDescriptor<io.lockside.internal.v1.AcquireAllRequest, io.lockside.internal.v1.AcquireAllResponse> getAcquireAllMethod;
    if ((getAcquireAllMethod = LockServiceGrpc.getAcquireAllMethod) == null) {
      synchronized (LockServiceGrpc.class) {
        if ((getAcquireAllMethod = LockServiceGrpc.getAcquireAllMethod) == null) {
          LockServiceGrpc.getAcquireAllMethod = getAcquireAllMethod =
              io.grpc.MethodDescriptor.<io.lockside.internal.v1.AcquireAllRequest, io.lockside.internal.v1.AcquireAllResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "AcquireAll"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.AcquireAllRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.AcquireAllResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LockServiceMethodDescriptorSupplier("AcquireAll"))
              .build();
        }
      }
    }
    return getAcquireAllMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.lockside.internal.v1.ReleaseRequest,
      io.lockside.internal.v1.ReleaseResponse> getReleaseMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Release",
      requestType = io.lockside.internal.v1.ReleaseRequest.class,
      responseType = io.lockside.internal.v1.ReleaseResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.lockside.internal.v1.ReleaseRequest,
      io.lockside.internal.v1.ReleaseResponse> getReleaseMethod() {
    io.grpc.MethodDescriptor<io.lockside.internal.v1.ReleaseRequest, io.lockside.internal.v1.ReleaseResponse> getReleaseMethod;
    if ((getReleaseMethod = LockServiceGrpc.getReleaseMethod) == null) {
      synchronized (LockServiceGrpc.class) {
        if ((getReleaseMethod = LockServiceGrpc.getReleaseMethod) == null) {
          LockServiceGrpc.getReleaseMethod = getReleaseMethod =
              io.grpc.MethodDescriptor.<io.lockside.internal.v1.ReleaseRequest, io.lockside.internal.v1.ReleaseResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Release"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.ReleaseRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.ReleaseResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LockServiceMethodDescriptorSupplier("Release"))
              .build();
        }
      }
    }
    return getReleaseMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.lockside.internal.v1.ExtendRequest,
      io.lockside.internal.v1.ExtendResponse> getExtendMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Extend",
      requestType = io.lockside.internal.v1.ExtendRequest.class,
      responseType = io.lockside.internal.v1.ExtendResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.lockside.internal.v1.ExtendRequest,
      io.lockside.internal.v1.ExtendResponse> getExtendMethod() {
    io.grpc.MethodDescriptor<io.lockside.internal.v1.ExtendRequest, io.lockside.internal.v1.ExtendResponse> getExtendMethod;
    if ((getExtendMethod = LockServiceGrpc.getExtendMethod) == null) {
      synchronized (LockServiceGrpc.class) {
        if ((getExtendMethod = LockServiceGrpc.getExtendMethod) == null) {
          LockServiceGrpc.getExtendMethod = getExtendMethod =
              io.grpc.MethodDescriptor.<io.lockside.internal.v1.ExtendRequest, io.lockside.internal.v1.ExtendResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Extend"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.ExtendRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.ExtendResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LockServiceMethodDescriptorSupplier("Extend"))
              .build();
        }
      }
    }
    return getExtendMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.lockside.internal.v1.HeartbeatRequest,
      io.lockside.internal.v1.HeartbeatResponse> getHeartbeatMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Heartbeat",
      requestType = io.lockside.internal.v1.HeartbeatRequest.class,
      responseType = io.lockside.internal.v1.HeartbeatResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.BIDI_STREAMING)
  public static io.grpc.MethodDescriptor<io.lockside.internal.v1.HeartbeatRequest,
      io.lockside.internal.v1.HeartbeatResponse> getHeartbeatMethod() {
    io.grpc.MethodDescriptor<io.lockside.internal.v1.HeartbeatRequest, io.lockside.internal.v1.HeartbeatResponse> getHeartbeatMethod;
    if ((getHeartbeatMethod = LockServiceGrpc.getHeartbeatMethod) == null) {
      synchronized (LockServiceGrpc.class) {
        if ((getHeartbeatMethod = LockServiceGrpc.getHeartbeatMethod) == null) {
          LockServiceGrpc.getHeartbeatMethod = getHeartbeatMethod =
              io.grpc.MethodDescriptor.<io.lockside.internal.v1.HeartbeatRequest, io.lockside.internal.v1.HeartbeatResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.BIDI_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Heartbeat"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.HeartbeatRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.HeartbeatResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LockServiceMethodDescriptorSupplier("Heartbeat"))
              .build();
        }
      }
    }
    return getHeartbeatMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.lockside.internal.v1.KeepAliveRequest,
      io.lockside.internal.v1.KeepAliveResponse> getKeepAliveMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "KeepAlive",
      requestType = io.lockside.internal.v1.KeepAliveRequest.class,
      responseType = io.lockside.internal.v1.KeepAliveResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
  public static io.grpc.MethodDescriptor<io.lockside.internal.v1.KeepAliveRequest,
      io.lockside.internal.v1.KeepAliveResponse> getKeepAliveMethod() {
    io.grpc.MethodDescriptor<io.lockside.internal.v1.KeepAliveRequest, io.lockside.internal.v1.KeepAliveResponse> getKeepAliveMethod;
    if ((getKeepAliveMethod = LockServiceGrpc.getKeepAliveMethod) == null) {
      synchronized (LockServiceGrpc.class) {
        if ((getKeepAliveMethod = LockServiceGrpc.getKeepAliveMethod) == null) {
          LockServiceGrpc.getKeepAliveMethod = getKeepAliveMethod =
              io.grpc.MethodDescriptor.<io.lockside.internal.v1.KeepAliveRequest, io.lockside.internal.v1.KeepAliveResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "KeepAlive"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.KeepAliveRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.KeepAliveResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LockServiceMethodDescriptorSupplier("KeepAlive"))
              .build();
        }
      }
    }
    return getKeepAliveMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.lockside.internal.v1.InspectRequest,
      io.lockside.internal.v1.InspectResponse> getInspectMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Inspect",
      requestType = io.lockside.internal.v1.InspectRequest.class,
      responseType = io.lockside.internal.v1.InspectResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.lockside.internal.v1.InspectRequest,
      io.lockside.internal.v1.InspectResponse> getInspectMethod() {
    io.grpc.MethodDescriptor<io.lockside.internal.v1.InspectRequest, io.lockside.internal.v1.InspectResponse> getInspectMethod;
    if ((getInspectMethod = LockServiceGrpc.getInspectMethod) == null) {
      synchronized (LockServiceGrpc.class) {
        if ((getInspectMethod = LockServiceGrpc.getInspectMethod) == null) {
          LockServiceGrpc.getInspectMethod = getInspectMethod =
              io.grpc.MethodDescriptor.<io.lockside.internal.v1.InspectRequest, io.lockside.internal.v1.InspectResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Inspect"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.InspectRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.InspectResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LockServiceMethodDescriptorSupplier("Inspect"))
              .build();
        }
      }
    }
    return getInspectMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.lockside.internal.v1.ListRequest,
      io.lockside.internal.v1.ListResponse> getListMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "List",
      requestType = io.lockside.internal.v1.ListRequest.class,
      responseType = io.lockside.internal.v1.ListResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.lockside.internal.v1.ListRequest,
      io.lockside.internal.v1.ListResponse> getListMethod() {
    io.grpc.MethodDescriptor<io.lockside.internal.v1.ListRequest, io.lockside.internal.v1.ListResponse> getListMethod;
    if ((getListMethod = LockServiceGrpc.getListMethod) == null) {
      synchronized (LockServiceGrpc.class) {
        if ((getListMethod = LockServiceGrpc.getListMethod) == null) {
          LockServiceGrpc.getListMethod = getListMethod =
              io.grpc.MethodDescriptor.<io.lockside.internal.v1.ListRequest, io.lockside.internal.v1.ListResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "List"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.ListRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.ListResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LockServiceMethodDescriptorSupplier("List"))
              .build();
        }
      }
    }
    return getListMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.lockside.internal.v1.WatchRequest,
      io.lockside.internal.v1.WatchResponse> getWatchMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Watch",
      requestType = io.lockside.internal.v1.WatchRequest.class,
      responseType = io.lockside.internal.v1.WatchResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
  public static io.grpc.MethodDescriptor<io.lockside.internal.v1.WatchRequest,
      io.lockside.internal.v1.WatchResponse> getWatchMethod() {
    io.grpc.MethodDescriptor<io.lockside.internal.v1.WatchRequest, io.lockside.internal.v1.WatchResponse> getWatchMethod;
    if ((getWatchMethod = LockServiceGrpc.getWatchMethod) == null) {
      synchronized (LockServiceGrpc.class) {
        if ((getWatchMethod = LockServiceGrpc.getWatchMethod) == null) {
          LockServiceGrpc.getWatchMethod = getWatchMethod =
              io.grpc.MethodDescriptor.<io.lockside.internal.v1.WatchRequest, io.lockside.internal.v1.WatchResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Watch"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.WatchRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.WatchResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LockServiceMethodDescriptorSupplier("Watch"))
              .build();
        }
      }
    }
    return getWatchMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.lockside.internal.v1.RevokeRequest,
      io.lockside.internal.v1.RevokeResponse> getRevokeMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Revoke",
      requestType = io.lockside.internal.v1.RevokeRequest.class,
      responseType = io.lockside.internal.v1.RevokeResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.lockside.internal.v1.RevokeRequest,
      io.lockside.internal.v1.RevokeResponse> getRevokeMethod() {
    io.grpc.MethodDescriptor<io.lockside.internal.v1.RevokeRequest, io.lockside.internal.v1.RevokeResponse> getRevokeMethod;
    if ((getRevokeMethod = LockServiceGrpc.getRevokeMethod) == null) {
      synchronized (LockServiceGrpc.class) {
        if ((getRevokeMethod = LockServiceGrpc.getRevokeMethod) == null) {
          LockServiceGrpc.getRevokeMethod = getRevokeMethod =
              io.grpc.MethodDescriptor.<io.lockside.internal.v1.RevokeRequest, io.lockside.internal.v1.RevokeResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Revoke"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.RevokeRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.RevokeResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LockServiceMethodDescriptorSupplier("Revoke"))
              .build();
        }
      }
    }
    return getRevokeMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.lockside.internal.v1.GetInfoRequest,
      io.lockside.internal.v1.GetInfoResponse> getGetInfoMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "GetInfo",
      requestType = io.lockside.internal.v1.GetInfoRequest.class,
      responseType = io.lockside.internal.v1.GetInfoResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.lockside.internal.v1.GetInfoRequest,
      io.lockside.internal.v1.GetInfoResponse> getGetInfoMethod() {
    io.grpc.MethodDescriptor<io.lockside.internal.v1.GetInfoRequest, io.lockside.internal.v1.GetInfoResponse> getGetInfoMethod;
    if ((getGetInfoMethod = LockServiceGrpc.getGetInfoMethod) == null) {
      synchronized (LockServiceGrpc.class) {
        if ((getGetInfoMethod = LockServiceGrpc.getGetInfoMethod) == null) {
          LockServiceGrpc.getGetInfoMethod = getGetInfoMethod =
              io.grpc.MethodDescriptor.<io.lockside.internal.v1.GetInfoRequest, io.lockside.internal.v1.GetInfoResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "GetInfo"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.GetInfoRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.lockside.internal.v1.GetInfoResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LockServiceMethodDescriptorSupplier("GetInfo"))
              .build();
        }
      }
    }
    return getGetInfoMethod;
  }

  /**
   * Creates a new async stub that supports all call types for the service
   */
  public static LockServiceStub newStub(io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<LockServiceStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<LockServiceStub>() {
        @java.lang.Override
        public LockServiceStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new LockServiceStub(channel, callOptions);
        }
      };
    return LockServiceStub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports all types of calls on the service
   */
  public static LockServiceBlockingV2Stub newBlockingV2Stub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<LockServiceBlockingV2Stub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<LockServiceBlockingV2Stub>() {
        @java.lang.Override
        public LockServiceBlockingV2Stub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new LockServiceBlockingV2Stub(channel, callOptions);
        }
      };
    return LockServiceBlockingV2Stub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports unary and streaming output calls on the service
   */
  public static LockServiceBlockingStub newBlockingStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<LockServiceBlockingStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<LockServiceBlockingStub>() {
        @java.lang.Override
        public LockServiceBlockingStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new LockServiceBlockingStub(channel, callOptions);
        }
      };
    return LockServiceBlockingStub.newStub(factory, channel);
  }

  /**
   * Creates a new ListenableFuture-style stub that supports unary calls on the service
   */
  public static LockServiceFutureStub newFutureStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<LockServiceFutureStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<LockServiceFutureStub>() {
        @java.lang.Override
        public LockServiceFutureStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new LockServiceFutureStub(channel, callOptions);
        }
      };
    return LockServiceFutureStub.newStub(factory, channel);
  }

  /**
   */
  public interface AsyncService {

    /**
     */
    default void acquire(io.lockside.internal.v1.AcquireRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.AcquireResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getAcquireMethod(), responseObserver);
    }

    /**
     */
    default void acquireAll(io.lockside.internal.v1.AcquireAllRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.AcquireAllResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getAcquireAllMethod(), responseObserver);
    }

    /**
     */
    default void release(io.lockside.internal.v1.ReleaseRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.ReleaseResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getReleaseMethod(), responseObserver);
    }

    /**
     */
    default void extend(io.lockside.internal.v1.ExtendRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.ExtendResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getExtendMethod(), responseObserver);
    }

    /**
     */
    default io.grpc.stub.StreamObserver<io.lockside.internal.v1.HeartbeatRequest> heartbeat(
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.HeartbeatResponse> responseObserver) {
      return io.grpc.stub.ServerCalls.asyncUnimplementedStreamingCall(getHeartbeatMethod(), responseObserver);
    }

    /**
     */
    default void keepAlive(io.lockside.internal.v1.KeepAliveRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.KeepAliveResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getKeepAliveMethod(), responseObserver);
    }

    /**
     */
    default void inspect(io.lockside.internal.v1.InspectRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.InspectResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getInspectMethod(), responseObserver);
    }

    /**
     */
    default void list(io.lockside.internal.v1.ListRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.ListResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getListMethod(), responseObserver);
    }

    /**
     */
    default void watch(io.lockside.internal.v1.WatchRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.WatchResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getWatchMethod(), responseObserver);
    }

    /**
     */
    default void revoke(io.lockside.internal.v1.RevokeRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.RevokeResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getRevokeMethod(), responseObserver);
    }

    /**
     */
    default void getInfo(io.lockside.internal.v1.GetInfoRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.GetInfoResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getGetInfoMethod(), responseObserver);
    }
  }

  /**
   * Base class for the server implementation of the service LockService.
   */
  public static abstract class LockServiceImplBase
      implements io.grpc.BindableService, AsyncService {

    @java.lang.Override public final io.grpc.ServerServiceDefinition bindService() {
      return LockServiceGrpc.bindService(this);
    }
  }

  /**
   * A stub to allow clients to do asynchronous rpc calls to service LockService.
   */
  public static final class LockServiceStub
      extends io.grpc.stub.AbstractAsyncStub<LockServiceStub> {
    private LockServiceStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected LockServiceStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new LockServiceStub(channel, callOptions);
    }

    /**
     */
    public void acquire(io.lockside.internal.v1.AcquireRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.AcquireResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getAcquireMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     */
    public void acquireAll(io.lockside.internal.v1.AcquireAllRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.AcquireAllResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getAcquireAllMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     */
    public void release(io.lockside.internal.v1.ReleaseRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.ReleaseResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getReleaseMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     */
    public void extend(io.lockside.internal.v1.ExtendRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.ExtendResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getExtendMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     */
    public io.grpc.stub.StreamObserver<io.lockside.internal.v1.HeartbeatRequest> heartbeat(
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.HeartbeatResponse> responseObserver) {
      return io.grpc.stub.ClientCalls.asyncBidiStreamingCall(
          getChannel().newCall(getHeartbeatMethod(), getCallOptions()), responseObserver);
    }

    /**
     */
    public void keepAlive(io.lockside.internal.v1.KeepAliveRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.KeepAliveResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncServerStreamingCall(
          getChannel().newCall(getKeepAliveMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     */
    public void inspect(io.lockside.internal.v1.InspectRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.InspectResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getInspectMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     */
    public void list(io.lockside.internal.v1.ListRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.ListResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getListMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     */
    public void watch(io.lockside.internal.v1.WatchRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.WatchResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncServerStreamingCall(
          getChannel().newCall(getWatchMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     */
    public void revoke(io.lockside.internal.v1.RevokeRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.RevokeResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getRevokeMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     */
    public void getInfo(io.lockside.internal.v1.GetInfoRequest request,
        io.grpc.stub.StreamObserver<io.lockside.internal.v1.GetInfoResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getGetInfoMethod(), getCallOptions()), request, responseObserver);
    }
  }

  /**
   * A stub to allow clients to do synchronous rpc calls to service LockService.
   */
  public static final class LockServiceBlockingV2Stub
      extends io.grpc.stub.AbstractBlockingStub<LockServiceBlockingV2Stub> {
    private LockServiceBlockingV2Stub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected LockServiceBlockingV2Stub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new LockServiceBlockingV2Stub(channel, callOptions);
    }

    /**
     */
    public io.lockside.internal.v1.AcquireResponse acquire(io.lockside.internal.v1.AcquireRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getAcquireMethod(), getCallOptions(), request);
    }

    /**
     */
    public io.lockside.internal.v1.AcquireAllResponse acquireAll(io.lockside.internal.v1.AcquireAllRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getAcquireAllMethod(), getCallOptions(), request);
    }

    /**
     */
    public io.lockside.internal.v1.ReleaseResponse release(io.lockside.internal.v1.ReleaseRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getReleaseMethod(), getCallOptions(), request);
    }

    /**
     */
    public io.lockside.internal.v1.ExtendResponse extend(io.lockside.internal.v1.ExtendRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getExtendMethod(), getCallOptions(), request);
    }

    /**
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<io.lockside.internal.v1.HeartbeatRequest, io.lockside.internal.v1.HeartbeatResponse>
        heartbeat() {
      return io.grpc.stub.ClientCalls.blockingBidiStreamingCall(
          getChannel(), getHeartbeatMethod(), getCallOptions());
    }

    /**
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<?, io.lockside.internal.v1.KeepAliveResponse>
        keepAlive(io.lockside.internal.v1.KeepAliveRequest request) {
      return io.grpc.stub.ClientCalls.blockingV2ServerStreamingCall(
          getChannel(), getKeepAliveMethod(), getCallOptions(), request);
    }

    /**
     */
    public io.lockside.internal.v1.InspectResponse inspect(io.lockside.internal.v1.InspectRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getInspectMethod(), getCallOptions(), request);
    }

    /**
     */
    public io.lockside.internal.v1.ListResponse list(io.lockside.internal.v1.ListRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getListMethod(), getCallOptions(), request);
    }

    /**
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<?, io.lockside.internal.v1.WatchResponse>
        watch(io.lockside.internal.v1.WatchRequest request) {
      return io.grpc.stub.ClientCalls.blockingV2ServerStreamingCall(
          getChannel(), getWatchMethod(), getCallOptions(), request);
    }

    /**
     */
    public io.lockside.internal.v1.RevokeResponse revoke(io.lockside.internal.v1.RevokeRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getRevokeMethod(), getCallOptions(), request);
    }

    /**
     */
    public io.lockside.internal.v1.GetInfoResponse getInfo(io.lockside.internal.v1.GetInfoRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getGetInfoMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do limited synchronous rpc calls to service LockService.
   */
  public static final class LockServiceBlockingStub
      extends io.grpc.stub.AbstractBlockingStub<LockServiceBlockingStub> {
    private LockServiceBlockingStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected LockServiceBlockingStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new LockServiceBlockingStub(channel, callOptions);
    }

    /**
     */
    public io.lockside.internal.v1.AcquireResponse acquire(io.lockside.internal.v1.AcquireRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getAcquireMethod(), getCallOptions(), request);
    }

    /**
     */
    public io.lockside.internal.v1.AcquireAllResponse acquireAll(io.lockside.internal.v1.AcquireAllRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getAcquireAllMethod(), getCallOptions(), request);
    }

    /**
     */
    public io.lockside.internal.v1.ReleaseResponse release(io.lockside.internal.v1.ReleaseRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getReleaseMethod(), getCallOptions(), request);
    }

    /**
     */
    public io.lockside.internal.v1.ExtendResponse extend(io.lockside.internal.v1.ExtendRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getExtendMethod(), getCallOptions(), request);
    }

    /**
     */
    public java.util.Iterator<io.lockside.internal.v1.KeepAliveResponse> keepAlive(
        io.lockside.internal.v1.KeepAliveRequest request) {
      return io.grpc.stub.ClientCalls.blockingServerStreamingCall(
          getChannel(), getKeepAliveMethod(), getCallOptions(), request);
    }

    /**
     */
    public io.lockside.internal.v1.InspectResponse inspect(io.lockside.internal.v1.InspectRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getInspectMethod(), getCallOptions(), request);
    }

    /**
     */
    public io.lockside.internal.v1.ListResponse list(io.lockside.internal.v1.ListRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getListMethod(), getCallOptions(), request);
    }

    /**
     */
    public java.util.Iterator<io.lockside.internal.v1.WatchResponse> watch(
        io.lockside.internal.v1.WatchRequest request) {
      return io.grpc.stub.ClientCalls.blockingServerStreamingCall(
          getChannel(), getWatchMethod(), getCallOptions(), request);
    }

    /**
     */
    public io.lockside.internal.v1.RevokeResponse revoke(io.lockside.internal.v1.RevokeRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getRevokeMethod(), getCallOptions(), request);
    }

    /**
     */
    public io.lockside.internal.v1.GetInfoResponse getInfo(io.lockside.internal.v1.GetInfoRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getGetInfoMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do ListenableFuture-style rpc calls to service LockService.
   */
  public static final class LockServiceFutureStub
      extends io.grpc.stub.AbstractFutureStub<LockServiceFutureStub> {
    private LockServiceFutureStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected LockServiceFutureStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new LockServiceFutureStub(channel, callOptions);
    }

    /**
     */
    public com.google.common.util.concurrent.ListenableFuture<io.lockside.internal.v1.AcquireResponse> acquire(
        io.lockside.internal.v1.AcquireRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getAcquireMethod(), getCallOptions()), request);
    }

    /**
     */
    public com.google.common.util.concurrent.ListenableFuture<io.lockside.internal.v1.AcquireAllResponse> acquireAll(
        io.lockside.internal.v1.AcquireAllRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getAcquireAllMethod(), getCallOptions()), request);
    }

    /**
     */
    public com.google.common.util.concurrent.ListenableFuture<io.lockside.internal.v1.ReleaseResponse> release(
        io.lockside.internal.v1.ReleaseRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getReleaseMethod(), getCallOptions()), request);
    }

    /**
     */
    public com.google.common.util.concurrent.ListenableFuture<io.lockside.internal.v1.ExtendResponse> extend(
        io.lockside.internal.v1.ExtendRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getExtendMethod(), getCallOptions()), request);
    }

    /**
     */
    public com.google.common.util.concurrent.ListenableFuture<io.lockside.internal.v1.InspectResponse> inspect(
        io.lockside.internal.v1.InspectRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getInspectMethod(), getCallOptions()), request);
    }

    /**
     */
    public com.google.common.util.concurrent.ListenableFuture<io.lockside.internal.v1.ListResponse> list(
        io.lockside.internal.v1.ListRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getListMethod(), getCallOptions()), request);
    }

    /**
     */
    public com.google.common.util.concurrent.ListenableFuture<io.lockside.internal.v1.RevokeResponse> revoke(
        io.lockside.internal.v1.RevokeRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getRevokeMethod(), getCallOptions()), request);
    }

    /**
     */
    public com.google.common.util.concurrent.ListenableFuture<io.lockside.internal.v1.GetInfoResponse> getInfo(
        io.lockside.internal.v1.GetInfoRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getGetInfoMethod(), getCallOptions()), request);
    }
  }

  private static final int METHODID_ACQUIRE = 0;
  private static final int METHODID_ACQUIRE_ALL = 1;
  private static final int METHODID_RELEASE = 2;
  private static final int METHODID_EXTEND = 3;
  private static final int METHODID_KEEP_ALIVE = 4;
  private static final int METHODID_INSPECT = 5;
  private static final int METHODID_LIST = 6;
  private static final int METHODID_WATCH = 7;
  private static final int METHODID_REVOKE = 8;
  private static final int METHODID_GET_INFO = 9;
  private static final int METHODID_HEARTBEAT = 10;

  private static final class MethodHandlers<Req, Resp> implements
      io.grpc.stub.ServerCalls.UnaryMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.ServerStreamingMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.ClientStreamingMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.BidiStreamingMethod<Req, Resp> {
    private final AsyncService serviceImpl;
    private final int methodId;

    MethodHandlers(AsyncService serviceImpl, int methodId) {
      this.serviceImpl = serviceImpl;
      this.methodId = methodId;
    }

    @java.lang.Override
    @java.lang.SuppressWarnings("unchecked")
    public void invoke(Req request, io.grpc.stub.StreamObserver<Resp> responseObserver) {
      switch (methodId) {
        case METHODID_ACQUIRE:
          serviceImpl.acquire((io.lockside.internal.v1.AcquireRequest) request,
              (io.grpc.stub.StreamObserver<io.lockside.internal.v1.AcquireResponse>) responseObserver);
          break;
        case METHODID_ACQUIRE_ALL:
          serviceImpl.acquireAll((io.lockside.internal.v1.AcquireAllRequest) request,
              (io.grpc.stub.StreamObserver<io.lockside.internal.v1.AcquireAllResponse>) responseObserver);
          break;
        case METHODID_RELEASE:
          serviceImpl.release((io.lockside.internal.v1.ReleaseRequest) request,
              (io.grpc.stub.StreamObserver<io.lockside.internal.v1.ReleaseResponse>) responseObserver);
          break;
        case METHODID_EXTEND:
          serviceImpl.extend((io.lockside.internal.v1.ExtendRequest) request,
              (io.grpc.stub.StreamObserver<io.lockside.internal.v1.ExtendResponse>) responseObserver);
          break;
        case METHODID_KEEP_ALIVE:
          serviceImpl.keepAlive((io.lockside.internal.v1.KeepAliveRequest) request,
              (io.grpc.stub.StreamObserver<io.lockside.internal.v1.KeepAliveResponse>) responseObserver);
          break;
        case METHODID_INSPECT:
          serviceImpl.inspect((io.lockside.internal.v1.InspectRequest) request,
              (io.grpc.stub.StreamObserver<io.lockside.internal.v1.InspectResponse>) responseObserver);
          break;
        case METHODID_LIST:
          serviceImpl.list((io.lockside.internal.v1.ListRequest) request,
              (io.grpc.stub.StreamObserver<io.lockside.internal.v1.ListResponse>) responseObserver);
          break;
        case METHODID_WATCH:
          serviceImpl.watch((io.lockside.internal.v1.WatchRequest) request,
              (io.grpc.stub.StreamObserver<io.lockside.internal.v1.WatchResponse>) responseObserver);
          break;
        case METHODID_REVOKE:
          serviceImpl.revoke((io.lockside.internal.v1.RevokeRequest) request,
              (io.grpc.stub.StreamObserver<io.lockside.internal.v1.RevokeResponse>) responseObserver);
          break;
        case METHODID_GET_INFO:
          serviceImpl.getInfo((io.lockside.internal.v1.GetInfoRequest) request,
              (io.grpc.stub.StreamObserver<io.lockside.internal.v1.GetInfoResponse>) responseObserver);
          break;
        default:
          throw new AssertionError();
      }
    }

    @java.lang.Override
    @java.lang.SuppressWarnings("unchecked")
    public io.grpc.stub.StreamObserver<Req> invoke(
        io.grpc.stub.StreamObserver<Resp> responseObserver) {
      switch (methodId) {
        case METHODID_HEARTBEAT:
          return (io.grpc.stub.StreamObserver<Req>) serviceImpl.heartbeat(
              (io.grpc.stub.StreamObserver<io.lockside.internal.v1.HeartbeatResponse>) responseObserver);
        default:
          throw new AssertionError();
      }
    }
  }

  public static final io.grpc.ServerServiceDefinition bindService(AsyncService service) {
    return io.grpc.ServerServiceDefinition.builder(getServiceDescriptor())
        .addMethod(
          getAcquireMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.lockside.internal.v1.AcquireRequest,
              io.lockside.internal.v1.AcquireResponse>(
                service, METHODID_ACQUIRE)))
        .addMethod(
          getAcquireAllMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.lockside.internal.v1.AcquireAllRequest,
              io.lockside.internal.v1.AcquireAllResponse>(
                service, METHODID_ACQUIRE_ALL)))
        .addMethod(
          getReleaseMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.lockside.internal.v1.ReleaseRequest,
              io.lockside.internal.v1.ReleaseResponse>(
                service, METHODID_RELEASE)))
        .addMethod(
          getExtendMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.lockside.internal.v1.ExtendRequest,
              io.lockside.internal.v1.ExtendResponse>(
                service, METHODID_EXTEND)))
        .addMethod(
          getHeartbeatMethod(),
          io.grpc.stub.ServerCalls.asyncBidiStreamingCall(
            new MethodHandlers<
              io.lockside.internal.v1.HeartbeatRequest,
              io.lockside.internal.v1.HeartbeatResponse>(
                service, METHODID_HEARTBEAT)))
        .addMethod(
          getKeepAliveMethod(),
          io.grpc.stub.ServerCalls.asyncServerStreamingCall(
            new MethodHandlers<
              io.lockside.internal.v1.KeepAliveRequest,
              io.lockside.internal.v1.KeepAliveResponse>(
                service, METHODID_KEEP_ALIVE)))
        .addMethod(
          getInspectMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.lockside.internal.v1.InspectRequest,
              io.lockside.internal.v1.InspectResponse>(
                service, METHODID_INSPECT)))
        .addMethod(
          getListMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.lockside.internal.v1.ListRequest,
              io.lockside.internal.v1.ListResponse>(
                service, METHODID_LIST)))
        .addMethod(
          getWatchMethod(),
          io.grpc.stub.ServerCalls.asyncServerStreamingCall(
            new MethodHandlers<
              io.lockside.internal.v1.WatchRequest,
              io.lockside.internal.v1.WatchResponse>(
                service, METHODID_WATCH)))
        .addMethod(
          getRevokeMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.lockside.internal.v1.RevokeRequest,
              io.lockside.internal.v1.RevokeResponse>(
                service, METHODID_REVOKE)))
        .addMethod(
          getGetInfoMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.lockside.internal.v1.GetInfoRequest,
              io.lockside.internal.v1.GetInfoResponse>(
                service, METHODID_GET_INFO)))
        .build();
  }

  private static abstract class LockServiceBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoFileDescriptorSupplier, io.grpc.protobuf.ProtoServiceDescriptorSupplier {
    LockServiceBaseDescriptorSupplier() {}

    @java.lang.Override
    public com.google.protobuf.Descriptors.FileDescriptor getFileDescriptor() {
      return io.lockside.internal.v1.LockProto.getDescriptor();
    }

    @java.lang.Override
    public com.google.protobuf.Descriptors.ServiceDescriptor getServiceDescriptor() {
      return getFileDescriptor().findServiceByName("LockService");
    }
  }

  private static final class LockServiceFileDescriptorSupplier
      extends LockServiceBaseDescriptorSupplier {
    LockServiceFileDescriptorSupplier() {}
  }

  private static final class LockServiceMethodDescriptorSupplier
      extends LockServiceBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoMethodDescriptorSupplier {
    private final java.lang.String methodName;

    LockServiceMethodDescriptorSupplier(java.lang.String methodName) {
      this.methodName = methodName;
    }

    @java.lang.Override
    public com.google.protobuf.Descriptors.MethodDescriptor getMethodDescriptor() {
      return getServiceDescriptor().findMethodByName(methodName);
    }
  }

  private static volatile io.grpc.ServiceDescriptor serviceDescriptor;

  public static io.grpc.ServiceDescriptor getServiceDescriptor() {
    io.grpc.ServiceDescriptor result = serviceDescriptor;
    if (result == null) {
      synchronized (LockServiceGrpc.class) {
        result = serviceDescriptor;
        if (result == null) {
          serviceDescriptor = result = io.grpc.ServiceDescriptor.newBuilder(SERVICE_NAME)
              .setSchemaDescriptor(new LockServiceFileDescriptorSupplier())
              .addMethod(getAcquireMethod())
              .addMethod(getAcquireAllMethod())
              .addMethod(getReleaseMethod())
              .addMethod(getExtendMethod())
              .addMethod(getHeartbeatMethod())
              .addMethod(getKeepAliveMethod())
              .addMethod(getInspectMethod())
              .addMethod(getListMethod())
              .addMethod(getWatchMethod())
              .addMethod(getRevokeMethod())
              .addMethod(getGetInfoMethod())
              .build();
        }
      }
    }
    return result;
  }
}
