package lockside

// RunOut has the lease's deadline pass here, while it still runs at the server.
func (l *Lease) RunOut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.deadline = now()
	_ = l.errAt(l.deadline)
}
