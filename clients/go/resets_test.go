package lockside_test

import (
	"net"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"lockside.example/lockside"
)

func TestAProxyThatResetsEveryStreamEndsEvenAnEndlessCall(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	proxy := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
		return status.Error(codes.Internal, "reset")
	}))
	go func() { _ = proxy.Serve(listener) }()
	defer proxy.Stop()
	client := must(lockside.New(lockside.Config{Server: listener.Addr().String()}))
	defer client.Close()

	var acquired, watched error
	var calls sync.WaitGroup
	calls.Go(func() { _, acquired = client.Acquire(t.Context(), "a") })
	calls.Go(func() {
		for _, err := range client.Watch(t.Context(), "a") {
			watched = err
		}
	})
	calls.Wait()
	wantErr(t, acquired, lockside.ErrUnavailable)
	wantErr(t, watched, lockside.ErrUnavailable)
}
