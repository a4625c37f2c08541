package lockside

import (
	"cmp"
	"context"
	"time"

	"lockside.example/lockside/internal/pb"
)

const withdrawInterval = 250 * time.Millisecond

// cleanUpPatience is how long to try to free a lease that nobody renews. After its ttl it has run out.
func cleanUpPatience(ttl time.Duration) time.Duration { return cmp.Or(ttl, time.Minute) }

// abandon leaves the queue, and gives back in the background whatever was granted or may have been.
func (a *acquisition) abandon(open *try) {
	if open != nil {
		open.cancel()
	}
	a.client.later(func() {
		if open != nil {
			// Waiting for the answer keeps the withdrawal from overtaking the try. Every try is answered,
			// at the latest when its connection is given up.
			got := <-open.answer
			a.note(got)
			a.unsure = a.unsure || len(got.leases) > 0
		}
		if a.unsure {
			a.withdraw()
		}
	})
}

func (a *acquisition) withdraw() {
	ctx, cancel := context.WithTimeout(a.client.connected, cleanUpPatience(a.ttl.AsDuration()))
	defer cancel()
	for i, name := range a.names {
		request := &pb.WithdrawRequest{Name: name, RetrySecret: a.secrets[i], ParentLeaseId: a.parentID()}
		// Any answer will do, as a server keeps a withdrawal that it cannot carry out yet.
		for isUnanswered(a.client.invoke(ctx, "Withdraw", request, new(pb.WithdrawResponse))) {
			if !sleep(ctx, withdrawInterval) {
				return
			}
		}
	}
}
