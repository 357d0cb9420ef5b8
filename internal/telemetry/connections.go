package telemetry

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	maxListedConnections  = 500
	maxListedTransactions = 100
)

// Connections lists the logged-in connections: the blocked ones, then the others, oldest first.
func (r *Recorder) Connections() []Connection {
	all := []Connection{}
	r.visit(func(c *Conn) {
		described := Connection{ID: c.id, Origin: c.info.Load().origin(), Connected: c.connected, Waiting: c.waiting()}
		if a := &c.activity; c.Tracing() {
			described.State, described.StateMS, described.Statement = cmp.Or(a.state, stateNoTransaction), milliseconds(time.Since(a.since)), a.statement()
		}
		all = append(all, described)
	})
	slices.SortFunc(all, func(a, b Connection) int {
		return cmp.Or(cmp.Compare(min(len(b.BlockedBy), 1), min(len(a.BlockedBy), 1)), cmp.Compare(a.ID, b.ID))
	})
	return all[:min(len(all), maxListedConnections)]
}

// Transactions describes the transactions that are open through the proxy.
func (r *Recorder) Transactions() Transactions {
	t := Transactions{Oldest: []Transaction{}, NoGapMS: milliseconds(r.overlap.length(time.Since(r.started)))}
	r.visit(func(c *Conn) {
		a := &c.activity
		if a.state == "" {
			return
		}
		open := Transaction{
			Origin: c.info.Load().origin(), Connection: c.id, Waiting: c.waiting(), State: a.state, Statement: a.statement(),
			AgeMS: milliseconds(time.Since(a.began)), StateMS: milliseconds(time.Since(a.since)),
		}
		t.Open, t.OldestMS, t.Oldest = t.Open+1, max(t.OldestMS, open.AgeMS), append(t.Oldest, open)
		if a.state != StateActive {
			t.Idle, t.LongestIdleMS = t.Idle+1, max(t.LongestIdleMS, open.StateMS)
		}
	})
	slices.SortFunc(t.Oldest, func(a, b Transaction) int { return cmp.Compare(b.AgeMS, a.AgeMS) })
	t.Oldest = t.Oldest[:min(len(t.Oldest), maxListedTransactions)]
	return t
}

// visit calls look for each connection, under its lock.
func (r *Recorder) visit(look func(*Conn)) {
	r.mu.Lock()
	conns := slices.Collect(maps.Keys(r.conns))
	r.mu.Unlock()
	for _, c := range conns {
		c.locked(func() { look(c) })
	}
}
