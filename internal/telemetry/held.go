package telemetry

import (
	"slices"
	"time"
)

// Held is a declined load that has ended, and whose verdict waits for something
// that only the catalogs can tell. If the connection ends first, the verdict stands as it is.
type Held struct {
	load      *Load
	report    LoadReport // Conn.mu guards its Fate
	tentative bool
}

// StartPastLoad is StartLoad for one that was noticed only as it ended.
func (c *Conn) StartPastLoad(q Query, kind, table string, took time.Duration) *Load {
	return c.startLoad(nil, q, kind, table, time.Now().Add(-took))
}

// Hold ends a declined load, but keeps its verdict back. A tentative one is
// dropped if the connection ends first. The methods of a nil Held do nothing.
func (l *Load) Hold(v Verdict, tentative bool) *Held {
	if !l.end() {
		return nil
	}
	h := &Held{load: l, report: l.conclude(OutcomeDeclined, v), tentative: tentative}
	c := l.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if h.report.Fate = c.ledger.fateAtVerdict(&h.report); h.report.Fate == FateUncommitted {
		c.ledger.follow(entry{report: &h.report})
	}
	c.held = append(c.held, h)
	return h
}

// Release gives the verdict, with the table and the reason of v where it has them.
func (h *Held) Release(v Verdict) {
	if !h.Drop() {
		return
	}
	c := h.load.conn
	c.mu.Lock()
	report := h.report
	report.amend(v)
	e := c.recorder.history.add(report)
	for i := range c.ledger.open {
		if u := &c.ledger.open[i]; u.report == &h.report {
			u.entry = e
		}
	}
	c.mu.Unlock()
	h.load.publish(&report)
}

// Drop forgets the verdict, and reports whether it was still held.
func (h *Held) Drop() bool {
	if h == nil {
		return false
	}
	c := h.load.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.Index(c.held, h)
	if i >= 0 {
		c.held = slices.Delete(c.held, i, i+1)
	}
	return i >= 0
}
