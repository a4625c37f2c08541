package lockside

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"lockside.example/lockside/internal/pb"
)

const (
	// The first renewal comes early, as only then does the server report a loss unasked.
	firstRenewal  = 100 * time.Millisecond
	retryInterval = 100 * time.Millisecond
	// Leases that are due this close together share a request.
	slot = 10 * time.Millisecond
	// Go's timers stand still during a suspend, so a lease reads the clock at least this often.
	longestNap = time.Second
)

var (
	errRanOut      = lost("it could not be renewed in time")
	errTakenAway   = lost("the server says that it has ended or was revoked")
	errReleased    = lost("it was released")
	errClosedUnder = lost("its client was closed")
)

// Lease is a held lock. It renews itself until it is released or lost, and is safe for concurrent use.
type Lease struct {
	client   *Client
	id, name string
	token    int64
	// life ends once and for good, with the reason as its cause.
	life    context.Context
	end     context.CancelCauseFunc
	release sync.Once
	outcome error

	mu       sync.Mutex
	deadline time.Duration
	// renewAt is forever while a renewal is on its way.
	renewAt time.Duration
	timer   *time.Timer
}

// deadlineOf gives the end of a lease on this process's clock, however late the message was.
func deadlineOf(grant *pb.Lease, asked, arrived time.Duration) time.Duration {
	// Over a wait of days, the server's clock can gain seconds on this one.
	return asked + min(grant.Elapsed.AsDuration(), arrived-asked) + grant.ExpiresIn.AsDuration()
}

func startLease(c *Client, grant *pb.Lease, deadline, at time.Duration) *Lease {
	l := &Lease{client: c, id: grant.Id, name: grant.Name, token: grant.FencingToken, deadline: deadline}
	l.life, l.end = context.WithCancelCause(context.Background())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewAt = inSlot(at + min(firstRenewal, (deadline-at)/3))
	l.timer = time.AfterFunc(l.renewAt-at, l.tick)
	c.renewer.add(l)
	// Close either finds the lease in the renewer, or has begun by now.
	if c.open.Err() != nil {
		l.finish(errClosedUnder)
	}
	return l
}

func inSlot(at time.Duration) time.Duration { return at.Truncate(slot) }

// Name is the lock's name.
func (l *Lease) Name() string { return l.name }

// Token is the fencing token: greater than that of every earlier grant of this lock.
func (l *Lease) Token() int64 { return l.token }

// Done is closed when the lease is lost or released.
func (l *Lease) Done() <-chan struct{} { return l.life.Done() }

// Err is nil if the lock is certainly held at this moment, and otherwise matches [ErrLost] for good.
// It reads the clock, so unlike Done it is right even just after this process was paused.
func (l *Lease) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.errAt(now())
}

// String leaves out the lease's id, which is a secret.
func (l *Lease) String() string { return fmt.Sprintf("lease of %q with token %d", l.name, l.token) }

// Release gives the lock up, and fails with [ErrLost] if the lease did not last until now. Call it after
// a loss too: a revoked lock stays taken until then. Further calls return the same.
//
// It waits for the server for at most 2 s, and then goes on in the background. That is no error, as a
// release that does not get through only delays the next holder.
func (l *Lease) Release() error { return l.giveUp(false) }

// giveUp waives the min_hold of a lease that is unused, so that another host can run the job.
func (l *Lease) giveUp(unused bool) error {
	l.release.Do(func() {
		l.mu.Lock()
		l.outcome = l.errAt(now())
		l.finish(errReleased)
		deadline := l.deadline
		l.mu.Unlock()
		if l.client.release(&pb.ReleaseRequest{LeaseId: l.id, WaiveMinHold: unused}, deadline, releasePatience) && l.outcome == nil {
			l.outcome = errTakenAway
		}
	})
	return l.outcome
}

// errAt and finish need the mutex.
func (l *Lease) errAt(at time.Duration) error {
	if at >= l.deadline {
		l.finish(errRanOut)
	}
	return context.Cause(l.life)
}

func (l *Lease) finish(why error) {
	l.end(why)
	l.timer.Stop()
	l.client.renewer.remove(l)
}

func (l *Lease) lose(why error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.finish(why)
}

// tick never blocks on the network, so it sees the deadline pass in silence.
func (l *Lease) tick() {
	l.mu.Lock()
	defer l.mu.Unlock()
	at := now()
	if l.errAt(at) != nil {
		return
	}
	if at >= l.renewAt {
		l.renewAt = forever
		l.client.renewer.ask(l)
	}
	l.timer.Reset(min(l.deadline-at, l.renewAt-at, longestNap))
}

// plan moves the deadline on to until, and sets the next renewal. A renewal that comes after the
// deadline changes nothing: the work may have been stopped.
func (l *Lease) plan(until, renewAt time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if at := now(); l.errAt(at) == nil {
		l.deadline, l.renewAt = max(l.deadline, until), inSlot(renewAt)
		l.timer.Reset(min(l.deadline-at, l.renewAt-at, longestNap))
	}
}

// Leases are the locks of one [Client.AcquireAll].
type Leases []*Lease

// Err is nil if all of the locks are certainly held at this moment.
func (all Leases) Err() error {
	for _, lease := range all {
		if err := lease.Err(); err != nil {
			return err
		}
	}
	return nil
}

// Release gives all of the locks up, and fails with [ErrLost] if any did not last.
func (all Leases) Release() error {
	outcomes := make([]error, len(all))
	var releases sync.WaitGroup
	for i, lease := range all {
		releases.Go(func() { outcomes[i] = lease.Release() })
	}
	releases.Wait()
	return errors.Join(outcomes...)
}
