package lockside

import (
	"time"

	"lockside.example/lockside/internal/pb"
)

// How long Release waits for the server before it goes on in the background.
const releasePatience = 2 * time.Second

// release ends a lease at the server, and tells whether the server says that it had ended already.
// It waits for at most releasePatience, and then keeps trying in the background until giveUpAt.
func (c *Client) release(request *pb.ReleaseRequest, giveUpAt time.Duration) (hadEnded bool) {
	first := c.pipeline.release(request)
	timer := time.NewTimer(releasePatience)
	defer timer.Stop()
	select {
	case got := <-first.answer:
		// Only the first answer tells: a repeat may find the work of an earlier try.
		if settlesRelease(got.err) {
			return got.err == nil && !got.released
		}
	case <-timer.C:
		c.later(func() { c.finishRelease(first, request, giveUpAt) })
		return false
	}
	finished := make(chan struct{})
	c.later(func() {
		defer close(finished)
		c.repeatRelease(request, giveUpAt)
	})
	select {
	case <-finished:
	case <-timer.C:
	}
	return false
}

// releaseLater is release for a caller that has nothing to learn from the answer.
func (c *Client) releaseLater(request *pb.ReleaseRequest, giveUpAt time.Duration) {
	first := c.pipeline.release(request)
	c.later(func() { c.finishRelease(first, request, giveUpAt) })
}

func (c *Client) finishRelease(first *call, request *pb.ReleaseRequest, giveUpAt time.Duration) {
	if got := <-first.answer; !settlesRelease(got.err) {
		c.repeatRelease(request, giveUpAt)
	}
}

func (c *Client) repeatRelease(request *pb.ReleaseRequest, giveUpAt time.Duration) {
	for backoff := firstBackoff; now() < giveUpAt && sleep(c.connected, backoff); backoff = min(2*backoff, longestBackoff) {
		if got := <-c.pipeline.release(request).answer; settlesRelease(got.err) {
			return
		}
	}
}

// A server keeps a release that it answers with REDIS_DOWN.
func settlesRelease(err error) bool { return !isPassing(err) || reasonOf(err) == "REDIS_DOWN" }
