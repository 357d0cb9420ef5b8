package telemetry

import (
	"slices"
	"time"
)

// Held is a load that has ended. A declined one's verdict may wait for something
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
func (l *Load) Hold(v Verdict, tentative bool) *Held { return l.end(OutcomeDeclined, v, tentative) }

// end follows the load until its fate is known. It returns nil if the load was not running.
func (l *Load) end(outcome string, v Verdict, tentative bool) (h *Held) {
	l.locked(func() {
		c := l.conn
		if !remove(&c.loads, l) {
			return
		}
		h = &Held{load: l, report: l.conclude(outcome, v), tentative: tentative}
		c.held = append(c.held, h)
		if h.report.Fate == FateUncommitted {
			c.ledger.follow(entry{report: &h.report})
		}
	})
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
	if i := slices.IndexFunc(c.ledger.open, func(u unsettled) bool { return u.report == &h.report }); i >= 0 {
		c.ledger.open[i].entry = e
		c.ledger.regroup(i, false) // a declined load joins the sum of its kind
	}
	c.mu.Unlock()
	h.load.publish(&report)
}

// Drop forgets the verdict, and reports whether it was still held.
func (h *Held) Drop() (held bool) {
	if h != nil {
		h.load.locked(func() { held = remove(&h.load.conn.held, h) })
	}
	return held
}

// remove reports whether the list had the item.
func remove[T comparable](list *[]T, item T) bool {
	i := slices.Index(*list, item)
	if i >= 0 {
		*list = slices.Delete(*list, i, i+1)
	}
	return i >= 0
}
