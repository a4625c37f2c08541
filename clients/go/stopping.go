package lockside

import (
	"time"
	"weak"
)

const longestStoppingPace = time.Second

// stopping is a lost lease whose work may still be running. While the server keeps hearing of it, the
// lock goes to nobody else.
type stopping struct {
	id string
	// Nobody can release a lease that has been garbage-collected, so it must not keep its lock for ever.
	lease       weak.Pointer[Lease]
	pace, until time.Duration
	timer       *time.Timer
}

func (r *renewer) beginStopping(lease *Lease) {
	s := &stopping{id: lease.id, lease: weak.Make(lease), pace: lease.stoppingPace, until: lease.holdEnds}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopping[s.id] = s
	s.timer = time.AfterFunc(0, func() { r.remind(s) })
}

func (r *renewer) endStopping(leaseID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropStopping(leaseID)
}

// dropStopping needs the mutex.
func (r *renewer) dropStopping(leaseID string) {
	if s := r.stopping[leaseID]; s != nil {
		s.timer.Stop()
	}
	delete(r.stopping, leaseID)
	delete(r.dueStopping, leaseID)
}

// remind puts a stopping lease into the next request, and sets the time for the one after.
func (r *renewer) remind(s *stopping) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopping[s.id] != s {
		return
	}
	if r.open.Err() != nil || now() >= s.until || s.lease.Value() == nil {
		r.dropStopping(s.id)
		return
	}
	r.dueStopping[s.id] = struct{}{}
	notify(r.wake)
	s.timer.Reset(s.pace)
}

// takeStopping gives up to limit of the ids that are due. It needs the mutex.
func (r *renewer) takeStopping(limit int) []string {
	var leaseIDs []string
	for id := range r.dueStopping {
		if len(leaseIDs) == limit {
			break
		}
		leaseIDs = append(leaseIDs, id)
		delete(r.dueStopping, id)
	}
	return leaseIDs
}
