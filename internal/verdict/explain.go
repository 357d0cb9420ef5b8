package verdict

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/link"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

const maxUnexplained = 64 // per connection; further verdicts go out as they are

// Finished is a statement that ran untouched, and is due a verdict.
type Finished struct {
	Query    telemetry.Query
	Kind     string
	Table    statement.TableRef
	Took     time.Duration
	Rows     int64
	sqlState string
	Decline  *reason.Decline

	// seekKeys makes the verdict name the unindexed keys that the statement reaches.
	// With onlyKeys there is no verdict unless it reaches some.
	seekKeys, onlyKeys bool
	statements         int // if it is a sum
	held               *telemetry.Held
	unsent             telemetry.Verdict // the notice, if that is still owed
}

// unexplained is the verdicts that wait for the connection to be idle, when the catalogs can be read.
type unexplained struct {
	mu      sync.Mutex
	waiting []Finished
}

// Give reports a statement that has run untouched. Either goroutine may call it.
func (c *Conn) Give(f Finished) {
	verdict := Declined(telemetry.Verdict{Table: c.Name(f.Table), Rows: f.Rows, SQLState: f.sqlState}, f.Decline)
	if f.seekKeys {
		f.unsent = verdict
	} else {
		c.notify(verdict)
	}
	f.held = c.session.Config.Trace.StartPastLoad(f.Query, f.Kind, f.Table.Text, f.Took).Hold(verdict, f.onlyKeys)
	c.explainLater(f)
}

// ReleaseLater gives a held verdict once its table's full name is known. Either goroutine may call it.
func (c *Conn) ReleaseLater(table statement.TableRef, held *telemetry.Held) {
	c.explainLater(Finished{Table: table, held: held})
}

func (c *Conn) explainLater(f Finished) {
	written, known := c.recall(f)
	if known || !c.mayLookUp(f.Table) || !c.unexplained.add(f) {
		c.release(f, written)
		return
	}
	c.session.Client.Interrupt()
}

// recall knows nothing for the account, which asks only when it wants the catalogs read.
func (c *Conn) recall(f Finished) (catalog.Written, bool) {
	if f.held == nil {
		return catalog.Written{}, false
	}
	return c.known.find(f.Table, f.seekKeys)
}

func (u *unexplained) add(f Finished) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.waiting) == maxUnexplained {
		return false
	}
	if f.held != nil || !slices.ContainsFunc(u.waiting, func(w Finished) bool { return w.held == nil && w.Table == f.Table }) {
		u.waiting = append(u.waiting, f)
	}
	return true
}

func (u *unexplained) take(wanted func(Finished) bool) (taken []Finished) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.waiting = slices.DeleteFunc(u.waiting, func(f Finished) bool {
		if wanted(f) {
			taken = append(taken, f)
		}
		return wanted(f)
	})
	return taken
}

func (u *unexplained) any() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.waiting) > 0
}

// release gives the verdict, in the light of what the catalogs said.
func (c *Conn) release(f Finished, table catalog.Written) {
	v := telemetry.Verdict{Table: table.Name}
	switch keys := f.slowScans(table); {
	case f.seekKeys && len(keys) > 0:
		v = blameKeys(v, keys, f.statements)
	case f.onlyKeys:
		f.held.Drop()
		return
	case !f.seekKeys || table.Name == "":
	case len(table.Scanned) > 0:
		v = Declined(v, reason.SlowDelete.Because("the tables that lack one are too small to explain its time"))
	default:
		v = Declined(v, reason.SlowDelete.Because("every key that it reaches has one"))
	}
	if f.held.Release(v); v.Reason != "" {
		c.notify(v)
	} else if f.unsent.Reason != "" {
		f.unsent.Table = cmp.Or(v.Table, f.unsent.Table)
		c.notify(f.unsent)
	}
}

// Explain gives the waiting verdicts if the connection is idle, and otherwise waits for that again.
// No question enters the client's transaction, which a cancel could then fail unseen.
func (c *Conn) Explain() error {
	s := c.session
	if !c.unexplained.any() {
		return nil
	}
	s.WakeWhenIdle() // first, or the moment could be missed
	if state := s.Server.State(); state.InBlock {
		c.tellOfSlowDeletes()
		return s.Output.Flush()
	} else if !state.Idle() || !state.Usable() {
		return nil
	}
	q := &aside{session: s}
	for _, f := range c.unexplained.take(func(Finished) bool { return true }) {
		written, known := c.recall(f)
		if !known && q.lost == nil && (f.seekKeys || c.affordsLookUp()) {
			written = c.lookUp(q, f)
		}
		c.release(f, written)
	}
	if q.lost == nil && s.Turns.TakeCancel() {
		q.lost = c.cancelNext()
	}
	return cmp.Or(q.lost, s.Output.Flush())
}

// tellOfSlowDeletes does not wait for their transaction's end. A second verdict then names any keys that are to blame.
func (c *Conn) tellOfSlowDeletes() {
	for _, f := range c.unexplained.take(func(f Finished) bool { return f.seekKeys && !f.onlyKeys && f.sqlState == "" }) {
		c.release(f, catalog.Written{})
		f.onlyKeys = true
		c.Give(f)
	}
}

// lookUp returns nothing after a refusal, which leaves the verdict as it was.
func (c *Conn) lookUp(q *aside, f Finished) catalog.Written {
	maxKeys := 0
	if f.seekKeys {
		maxKeys = maxKeysNamed + 1
	}
	written, _ := catalog.ReadWritten(q, f.Table.SQL, maxKeys)
	if c.known.learn(f.Table, written, f.seekKeys); written.Name != "" {
		c.Describe(f.Table, written.Name, "insert", written.Keys)
		c.wantsNotices.Store(written.Notice)
	}
	return written
}

// cancelNext fails the statement, if there is one, that the client sent and cancelled while ours ran.
func (c *Conn) cancelNext() error {
	s := c.session
	h, _, _ := s.Client.Ahead(0, 0)
	if h.Type != wire.Query && h.Type != wire.Parse && h.Type != wire.Bind {
		return nil
	}
	// A syntax error waits for no lock. Nor does a Bind of a missing statement, but PgBouncer hangs up on one.
	s.SendQuery(link.HandlerFunc(func(kind byte, _ []byte) {
		if kind == wire.ErrorResponse {
			s.Output.Emit(kind, wire.Cancelled)
		}
	}), "pgsluice passes a cancel on")
	if h.Type != wire.Query {
		return nil // the server skips it
	}
	s.Server.Send(wire.Sync, link.Route{})
	return s.Client.Skip(h)
}
