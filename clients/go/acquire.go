package lockside

import (
	"context"
	"errors"
	"slices"
)

// Acquire takes a lock, and the caller must [Lease.Release] it. The context bounds only the wait: its
// end leaves the queue, and does nothing to a lease that was returned.
//
// At the context's deadline the error matches [context.DeadlineExceeded], and also [ErrHeld] or
// [ErrUnavailable]. To learn which, the call gives the server up to half a second more to answer.
func (c *Client) Acquire(ctx context.Context, name string, options ...Option) (*Lease, error) {
	leases, err := c.acquire(ctx, []string{name}, options)
	if err != nil {
		return nil, err
	}
	return leases[0], nil
}

// AcquireAll takes 1 to 64 locks on the same terms, all or none, without deadlock whatever their order.
// The leases are in the order of the names.
func (c *Client) AcquireAll(ctx context.Context, names []string, options ...Option) (Leases, error) {
	if len(names) < 1 || len(names) > 64 {
		return nil, invalid("AcquireAll takes 1 to 64 names, not %d", len(names))
	}
	return c.acquire(ctx, slices.Clone(names), options)
}

// Do runs work under a lock, and releases the lock when work returns or panics.
//
// The context of work ends with ctx, and when the lease is lost. The lock stays taken until work has
// returned, or until [MaxHold]. The error is that of work, joined with [ErrLost] if the lease did
// not last.
func (c *Client) Do(ctx context.Context, name string, work func(context.Context, *Lease) error, options ...Option) (err error) {
	lease, err := c.Acquire(ctx, name, options...)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		_ = lease.giveUp(true) // No work was done, so a loss does not matter.
		return err
	}
	inner, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(lease.life, func() {
		// After Detach, the work still has to pass the handle on.
		if why := context.Cause(lease.life); why != errDetached {
			cancel(why)
		}
	})
	defer func() {
		stop()
		cancel(nil)
		if loss := lease.Release(); loss != nil && !errors.Is(err, loss) {
			err = errors.Join(loss, err)
		}
	}()
	return work(inner, lease)
}
