package lockside

import (
	"context"
	"errors"
	"time"

	"lockside.example/lockside/internal/pb"
)

// Detach hands the lease over: it renews it once more, stops renewing it without releasing it, and
// returns the text that [Client.Adopt] takes in any process. Keep that text secret, as whoever has it can
// release the lock.
//
// The lock must be adopted before that last renewal runs out. That is after the ttl, or sooner where the
// server confirms less: near [MaxHold], or for a ttl above the server's grace.
//
// Afterwards [Lease.Release] does nothing. If Detach fails, the lease is still the caller's to release.
// It repeats until the context's deadline, or for 5 s if it has none.
func (l *Lease) Detach(ctx context.Context) (string, error) {
	if l.rules.releaseOnExit {
		return "", invalid("a lease with ReleaseOnExit ends with this process, so it cannot be detached")
	}
	if err := l.Err(); err != nil {
		return "", err
	}
	_, err := l.client.extend(ctx, l.id)
	if errors.Is(err, ErrLost) {
		l.lose(errTakenAway)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if ended := l.errAt(now()); ended != nil {
		return "", ended
	}
	if err != nil {
		return "", err
	}
	l.finish(errDetached)
	return l.id, nil
}

// Adopt takes over a lease from [Lease.Detach], and the caller must [Lease.Release] it. It fails with
// [ErrLost] if the lease has ended. The server cannot tell two adopters apart, so give the text to one.
//
// It repeats until the context's deadline, or for 5 s if it has none.
func (c *Client) Adopt(ctx context.Context, handle string) (*Lease, error) {
	if err := checkText("the handle", handle); err != nil {
		return nil, err
	}
	got, err := c.extend(ctx, handle)
	if err != nil {
		return nil, err
	}
	lease := startLease(c, got.grant, rules{}, got.asked, got.arrived)
	if lease == nil {
		return nil, invalid("this client already has the lease of %q", got.grant.Name)
	}
	return lease, nil
}

type extension struct {
	grant          *pb.Lease
	asked, arrived time.Duration
}

// extend renews a lease, and repeats a renewal that came too late to be of use.
func (c *Client) extend(ctx context.Context, leaseID string) (extension, error) {
	var got extension
	err := c.repeat(ctx, func(ctx context.Context) error {
		var response pb.ExtendResponse
		asked := now()
		if err := c.invoke(ctx, "Extend", &pb.ExtendRequest{LeaseId: leaseID}, &response); err != nil {
			return err
		}
		got = extension{response.Lease, asked, now()}
		if got.grant == nil || deadlineOf(got.grant, asked, got.arrived) <= got.arrived {
			return noAnswer()
		}
		return nil
	})
	return got, err
}
