package telemetry

import (
	"sync/atomic"
	"time"
)

// The states of an open transaction.
const (
	StateActive = "active"
	StateIdle   = "idle_in_transaction"
	StateFailed = "idle_in_failed_transaction"
)

// stateNoTransaction is the state of a connection that has none.
const stateNoTransaction = "idle"

// activity is a connection's open transaction. A statement outside BEGIN
// counts as one while it runs, as it does in the server.
type activity struct {
	state        string // empty when no transaction is open
	began, since time.Time
	query        Query // the last one sent
	sent         time.Time
}

// Busy notes that a statement was sent to the server.
func (c *Conn) Busy(q Query, at time.Time) {
	c.locked(func() {
		c.ledger.sent(q)
		c.enter(StateActive, at)
		c.activity.query, c.activity.sent = q, at
	})
}

// Ready notes a ReadyForQuery with nothing else outstanding.
func (c *Conn) Ready(status byte, at time.Time) {
	c.locked(func() {
		c.ledger.ready(status)
		switch status {
		case 'T':
			c.enter(StateIdle, at)
		case 'E':
			c.enter(StateFailed, at)
		default:
			c.endTransaction(at)
		}
	})
}

// enter and endTransaction need c.mu.
func (c *Conn) enter(state string, at time.Time) {
	if c.closed || !c.Tracing() || c.activity.state == state {
		return
	}
	if c.activity.state == "" {
		c.activity.began = at
		c.recorder.overlap.begin(at.Sub(c.recorder.started))
	}
	c.activity.state, c.activity.since = state, at
}

func (c *Conn) endTransaction(at time.Time) {
	if c.activity.state != "" {
		c.activity = activity{since: at, query: c.activity.query}
		c.recorder.overlap.end()
	}
}

// overlap knows since when some transaction has always been open. One word
// holds both the number open and the millisecond at which it last left zero,
// so that the two change together.
type overlap struct{ word atomic.Int64 }

const (
	overlapCountBits = 22
	overlapCountMask = 1<<overlapCountBits - 1
)

func (o *overlap) begin(uptime time.Duration) {
	for {
		old := o.word.Load()
		next := old + 1
		if old&overlapCountMask == 0 {
			next = max(uptime.Milliseconds(), 0)<<overlapCountBits | 1
		}
		if o.word.CompareAndSwap(old, next) {
			return
		}
	}
}

func (o *overlap) end() { o.word.Add(-1) }

func (o *overlap) length(uptime time.Duration) time.Duration {
	word := o.word.Load()
	if word&overlapCountMask == 0 {
		return 0
	}
	return max(uptime-time.Duration(word>>overlapCountBits)*time.Millisecond, 0)
}
