// Package lock runs work under a Lockside lock. Copy this file, and point its pb import at your
// generated stubs.
package lock

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "example/gen/lockside/v1"
)

const (
	callTimeout = 5 * time.Second
	patience    = 30 * time.Second // Outlasts a Redis failover and the pause that follows it.
	retryDelay  = 100 * time.Millisecond
)

var (
	// ErrHeld means that the lock was not granted in time.
	ErrHeld = errors.New("lock held")
	// ErrLost means that someone else may hold the lock by now.
	ErrLost = errors.New("lease lost")
)

// Dial opens a connection to pass to pb.NewLockServiceClient.
func Dial(server string) (*grpc.ClientConn, error) {
	return grpc.NewClient(server,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		// The default back-off grows to two minutes, which outlasts a lease.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: retryDelay, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 5 * retryDelay},
			MinConnectTimeout: callTimeout,
		}),
		// Finds a dead connection during a long wait.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second}))
}

// Do runs work under a lock. If the lease is lost, it cancels work's context and returns ErrLost.
func Do(ctx context.Context, client pb.LockServiceClient, request *pb.AcquireRequest, work func(context.Context, *Lease) error) error {
	grant, sent, err := acquire(ctx, client, request)
	if err != nil {
		return err
	}
	defer release(context.WithoutCancel(ctx), client, grant.Id)

	// Renewal outlives ctx, as the work takes time to stop.
	lease := &Lease{ID: grant.Id, Token: grant.FencingToken, deadline: deadline(grant, sent)}
	lease.alive, lease.end = context.WithCancel(context.WithoutCancel(ctx))
	defer lease.end()
	go lease.watch()
	go lease.renew(client)

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	context.AfterFunc(lease.alive, func() { cancel(ErrLost) })

	if err := lease.Err(); err != nil { // The grant itself came too late.
		return err
	}
	err = work(ctx, lease)
	if lost := lease.Err(); lost != nil && !errors.Is(err, lost) {
		return errors.Join(lost, err)
	}
	return err
}

// Lease is a granted lock that renews itself.
type Lease struct {
	ID    string
	Token int64

	alive    context.Context
	end      context.CancelFunc
	mu       sync.Mutex
	deadline time.Time
}

// Err returns ErrLost once the lease has ended. It reads the clock, so unlike the context it is
// right even just after this process was paused.
func (l *Lease) Err() error {
	l.advance(time.Time{})
	if l.alive.Err() != nil {
		return ErrLost
	}
	return nil
}

// advance moves the deadline on, unless it has passed: a late renewal revives nothing.
func (l *Lease) advance(to time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Until(l.deadline) <= 0 {
		l.end()
	} else if to.After(l.deadline) {
		l.deadline = to
	}
}

func (l *Lease) left() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Until(l.deadline)
}

// watch never blocks on the network, so it sees the deadline pass in silence.
func (l *Lease) watch() {
	for l.Err() == nil {
		sleep(l.alive, l.left())
	}
}

func (l *Lease) renew(client pb.LockServiceClient) {
	for l.Err() == nil {
		l.heartbeat(client) // A broken stream is not a loss; open another.
		sleep(l.alive, retryDelay)
	}
}

func (l *Lease) heartbeat(client pb.LockServiceClient) {
	ctx, cancel := context.WithCancel(l.alive)
	defer cancel()
	stream, err := client.Heartbeat(ctx)
	if err != nil {
		return
	}
	sent := make(chan time.Time, 64) // Responses come in the order of the requests.
	go func() {
		for sequence := int64(1); len(sent) < cap(sent); sequence++ {
			sent <- time.Now()
			if stream.Send(&pb.HeartbeatRequest{LeaseIds: []string{l.ID}, Sequence: sequence}) != nil {
				return
			}
			sleep(ctx, min(max(l.left()/3, 5*time.Millisecond), 3*time.Second))
		}
		cancel()
	}()
	for {
		response, err := stream.Recv()
		if err != nil {
			return
		}
		if len(response.LostLeaseIds) > 0 {
			l.end()
			return
		}
		asked := <-sent
		for _, renewed := range response.Renewed {
			l.advance(deadline(renewed, asked))
		}
	}
}

// deadline leaves the last tenth of the lease for the work to stop in.
func deadline(lease *pb.Lease, sent time.Time) time.Time {
	return sent.Add(lease.Elapsed.AsDuration() + lease.ExpiresIn.AsDuration()/10*9)
}

func acquire(ctx context.Context, client pb.LockServiceClient, request *pb.AcquireRequest) (grant *pb.Lease, sent time.Time, err error) {
	request = proto.CloneOf(request)
	request.RetrySecret = rand.Text() // One for all the attempts, so that they get one lease.
	waitUntil := time.Now().Add(request.Wait.AsDuration())
	err = repeat(ctx, waitUntil.Add(patience), func() error {
		sent = time.Now()
		left := max(0, waitUntil.Sub(sent))
		request.Wait = durationpb.New(left)
		ctx, cancel := context.WithTimeout(ctx, left+callTimeout)
		defer cancel()
		response, err := client.Acquire(ctx, request)
		grant = response.GetLease()
		return err
	})
	if status.Code(err) == codes.Aborted {
		err = fmt.Errorf("%w: %w", ErrHeld, err)
	}
	return grant, sent, err
}

func release(ctx context.Context, client pb.LockServiceClient, id string) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// A lease that cannot be released runs out.
	_ = repeat(ctx, time.Now().Add(callTimeout), func() error {
		_, err := client.Release(ctx, &pb.ReleaseRequest{LeaseId: id})
		return err
	})
}

func repeat(ctx context.Context, until time.Time, call func() error) error {
	for {
		err := call()
		if err == nil {
			return nil
		}
		code := status.Code(err)
		repeatable := code == codes.Unavailable || code == codes.DeadlineExceeded
		if !repeatable || ctx.Err() != nil || time.Now().After(until) {
			return cmp.Or(ctx.Err(), err)
		}
		sleep(ctx, retryDelay)
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
