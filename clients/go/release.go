package lockside

import (
	"time"

	"lockside.example/lockside/internal/pb"
)

// How long Release waits for the server before it goes on in the background.
const releasePatience = 2 * time.Second

// release ends a lease at the server, and tells whether the server says that it had ended already.
// It waits for at most patience, and then keeps trying in the background until the lease's deadline.
func (c *Client) release(request *pb.ReleaseRequest, deadline, patience time.Duration) (hadEnded bool) {
	first := c.pipeline.release(request)
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case got := <-first.answer:
		// Only the first answer tells: a repeat may find the work of an earlier try.
		if !isPassing(got.err) {
			return got.err == nil && !got.released
		}
		first = nil
	case <-timer.C:
		patience = 0
	}
	finished := make(chan struct{})
	c.later(func() {
		defer close(finished)
		if first != nil && !isPassing((<-first.answer).err) {
			return
		}
		for backoff := firstBackoff; now() < deadline && sleep(c.connected, backoff); backoff = min(2*backoff, longestBackoff) {
			if !isPassing((<-c.pipeline.release(request).answer).err) {
				return
			}
		}
	})
	if patience > 0 {
		select {
		case <-finished:
		case <-timer.C:
		}
	}
	return false
}
