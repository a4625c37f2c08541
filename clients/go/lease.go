package lockside

import (
	"context"
	"fmt"
	"sync"
	"time"

	"lockside.example/lockside/internal/pb"
)

const (
	// The first renewal comes early, as only then does the server report a loss unasked.
	firstRenewal  = 100 * time.Millisecond
	retryInterval = 100 * time.Millisecond
	// A third of the shortest ttl. Near max_hold, a third of what is left would shrink to nothing.
	shortestPace = 30 * time.Millisecond
	// Leases that are due this close together share a request.
	slot = 10 * time.Millisecond
	// Go's timers stand still during a suspend, so a lease reads the clock at least this often.
	longestNap = time.Second
)

var (
	errRanOut      = lost("it could not be renewed in time")
	errMaxHold     = lost("it has reached its MaxHold")
	errTakenAway   = lost("the server says that it has ended or was revoked")
	errClosedUnder = lost("its client was closed")
	errReleased    = lost("it was released")
	errDetached    = lost("it was detached")
)

// Lease is a held lock. It renews itself until it is released or lost, and is safe for concurrent use.
type Lease struct {
	client   *Client
	id, name string
	token    int64
	rules    rules
	// holdEnds is about when max_hold ends the lease, or forever.
	holdEnds time.Duration
	// stoppingPace is how often the server is told, after a loss, that the work has not stopped.
	stoppingPace time.Duration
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

// rules are the terms that still matter after the grant. An adopted lease knows none of them.
type rules struct {
	mode          pb.Mode
	ttl, maxHold  time.Duration
	releaseOnExit bool
}

// sentAt gives the earliest time on this process's clock at which the server may have sent a message.
func sentAt(grant *pb.Lease, asked, arrived time.Duration) time.Duration {
	// Over a wait of days, the server's clock can gain seconds on this one.
	return asked + min(grant.Elapsed.AsDuration(), arrived-asked)
}

// deadlineOf gives the end of a lease on this process's clock, however late the message was.
func deadlineOf(grant *pb.Lease, asked, arrived time.Duration) time.Duration {
	return sentAt(grant, asked, arrived) + grant.ExpiresIn.AsDuration()
}

// startLease returns nil if the client already has a lease with this id.
func startLease(c *Client, grant *pb.Lease, rules rules, asked, arrived time.Duration) *Lease {
	l := &Lease{client: c, id: grant.Id, name: grant.Name, token: grant.FencingToken, rules: rules}
	l.deadline = deadlineOf(grant, asked, arrived)
	l.stoppingPace = min(max(grant.ExpiresIn.AsDuration()/3, shortestPace), longestStoppingPace)
	l.holdEnds = forever
	if rules.maxHold > 0 {
		l.holdEnds = sentAt(grant, asked, arrived) + rules.maxHold
	}
	l.life, l.end = context.WithCancelCause(context.Background())
	l.mu.Lock()
	defer l.mu.Unlock()
	if !c.renewer.add(l) {
		return nil
	}
	l.renewAt = inSlot(arrived + min(firstRenewal, (l.deadline-arrived)/3))
	l.timer = time.AfterFunc(l.renewAt-arrived, l.tick)
	// Close either finds the lease in the renewer, or has begun by now.
	if c.open.Err() != nil {
		l.fail(errClosedUnder)
	}
	return l
}

func inSlot(at time.Duration) time.Duration { return at.Truncate(slot) }

// Name is the lock's name.
func (l *Lease) Name() string { return l.name }

// Token is the fencing token: greater than that of every earlier grant of this lock.
func (l *Lease) Token() int64 { return l.token }

// Done is closed when the lease is lost, released or detached.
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
// a loss too: it says that the work has stopped, and the lock may stay taken until then. Further calls
// return the same. After [Lease.Detach] it does nothing.
//
// It waits for the server for at most 2 s, and not at all after a loss, and then goes on in the
// background. That is no error, as a release that does not get through only delays the next holder.
func (l *Lease) Release() error { return l.giveUp(false) }

// giveUp waives the min_hold of a lease that is unused, so that another host can run the job.
func (l *Lease) giveUp(unused bool) error {
	l.release.Do(func() {
		l.mu.Lock()
		ended := l.errAt(now())
		if ended == nil {
			l.finish(errReleased)
		}
		deadline := l.deadline
		l.mu.Unlock()

		request := &pb.ReleaseRequest{LeaseId: l.id, WaiveMinHold: unused}
		switch ended {
		case errDetached:
		case nil:
			if hadEnded := l.client.release(request, deadline); hadEnded {
				l.outcome = errTakenAway
				l.logLoss(errTakenAway)
			}
		default:
			l.outcome = ended
			l.client.renewer.endStopping(l.id)
			l.client.releaseLater(request, now()+cleanUpPatience(l.rules.ttl))
		}
	})
	return l.outcome
}

// errAt, finish and fail need the mutex.
func (l *Lease) errAt(at time.Duration) error {
	if at >= l.deadline {
		l.fail(l.whyItRanOut())
	}
	return context.Cause(l.life)
}

func (l *Lease) whyItRanOut() error {
	// A deadline is early by the time that its request took to reach the server.
	leeway := min(l.rules.maxHold/4, time.Second)
	if l.deadline >= l.holdEnds-leeway {
		return errMaxHold
	}
	return errRanOut
}

// finish ends a lease that has not ended yet.
func (l *Lease) finish(why error) {
	l.end(why)
	l.timer.Stop()
	l.client.renewer.remove(l)
}

// fail makes the lease lost, unless it has ended already.
func (l *Lease) fail(why error) {
	if l.life.Err() != nil {
		return
	}
	// Both come before the signal, so that a Close which follows it finds them.
	l.logLoss(why)
	l.client.renewer.beginStopping(l)
	l.finish(why)
}

// logLoss does not wait for the log, as a full pipe must hold up neither the signal nor other leases.
func (l *Lease) logLoss(why error) {
	l.client.later(func() {
		l.client.logger().Warn("lockside: a lock is no longer held", "lock", l.name, "token", l.token, "cause", why)
	})
}

func (l *Lease) lose(why error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.errAt(now()) == nil {
		l.fail(why)
	}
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
