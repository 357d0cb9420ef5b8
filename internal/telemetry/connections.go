package telemetry

import (
	"cmp"
	"slices"
	"time"
)

const maxListedConnections = 500

// Connections lists the logged-in connections: the blocked ones, then the others, oldest first.
func (r *Recorder) Connections() []Connection {
	all := r.describeConnections()
	slices.SortFunc(all, func(a, b Connection) int {
		return cmp.Or(cmp.Compare(min(len(b.BlockedBy), 1), min(len(a.BlockedBy), 1)), cmp.Compare(a.ID, b.ID))
	})
	return all[:min(len(all), maxListedConnections)]
}

func (r *Recorder) describeConnections() []Connection {
	all := []Connection{}
	for _, c := range r.connections() {
		c.mu.Lock()
		a, waiting := c.activity, c.waiting()
		c.mu.Unlock()
		described := Connection{ID: c.id, Origin: c.info.Load().origin(), Connected: c.connected, Waiting: waiting}
		if c.Tracing() {
			described.State, described.StateMS = cmp.Or(a.state, stateNoTransaction), milliseconds(time.Since(a.since))
			described.Statement = a.statement()
		}
		all = append(all, described)
	}
	return all
}

func (r *Recorder) blocked() (n int) {
	for _, c := range r.connections() {
		c.mu.Lock()
		if isLock(c.waiting().Event) {
			n++
		}
		c.mu.Unlock()
	}
	return n
}
