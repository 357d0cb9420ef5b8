package bulk

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

const (
	maxUnexplained = 16 // per connection; further verdicts go out as they are
	maxKeysNamed   = 8
)

// finished is a statement that ran untouched, and is due a verdict.
type finished struct {
	query    telemetry.Query
	kind     string
	table    statement.TableRef
	took     time.Duration
	rows     int64
	sqlState string
	decline  *reason.Decline

	// seekKeys makes the verdict name the unindexed keys that the statement reaches.
	// With onlyKeys there is no verdict unless it reaches some.
	seekKeys, onlyKeys bool
	held               *telemetry.Held
}

// unexplained is the verdicts that wait for the connection to be idle, when
// the catalogs can be read outside any transaction of the client's.
type unexplained struct {
	mu      sync.Mutex
	waiting []finished
}

// giveVerdict reports a statement that has run untouched. Either goroutine may call it.
func (c *connection) giveVerdict(f finished) {
	verdict := declined(telemetry.Verdict{Rows: f.rows, SQLState: f.sqlState}, f.decline)
	f.held = c.session.Config.Trace.StartPastLoad(f.query, f.kind, f.table.Text, f.took).Hold(verdict, f.onlyKeys)
	c.explainLater(f)
}

func (c *connection) explainLater(f finished) {
	written, known := c.known.find(f.table, f.seekKeys)
	if known || !c.mayLookUp(f.table) || !c.unexplained.add(f) {
		f.release(written)
		return
	}
	c.session.Interrupt()
}

func (u *unexplained) add(f finished) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.waiting) == maxUnexplained {
		return false
	}
	u.waiting = append(u.waiting, f)
	return true
}

func (u *unexplained) take() (all []finished) {
	u.mu.Lock()
	defer u.mu.Unlock()
	all, u.waiting = u.waiting, nil
	return all
}

func (u *unexplained) any() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.waiting) > 0
}

// release gives the verdict, in the light of what the catalogs said.
func (f *finished) release(table catalog.Written) {
	v := telemetry.Verdict{Table: table.Name}
	switch {
	case f.seekKeys && len(table.Scanned) > 0:
		v = blameKeys(v, table.Scanned)
	case f.onlyKeys:
		f.held.Drop()
		return
	case f.seekKeys && table.Name != "":
		v = declined(v, reason.SlowDelete.Because("every key that it reaches has one"))
	}
	f.held.Release(v)
}

func blameKeys(v telemetry.Verdict, keys []catalog.UnindexedKey) telemetry.Verdict {
	var names, fixes []string
	for _, key := range keys[:min(len(keys), maxKeysNamed)] {
		names = append(names, fmt.Sprintf("%s on %s, to %s", key.Name, key.Table, key.Parent))
		if !slices.Contains(fixes, key.IndexSQL()) {
			fixes = append(fixes, key.IndexSQL())
		}
	}
	if len(keys) > maxKeysNamed {
		names, fixes = append(names, "and more"), append(fixes, "-- pgsluice doctor --sql --indexes prints the rest")
	}
	v = declined(v, reason.UnindexedKey.Because(strings.Join(names, "; ")))
	v.Fix = strings.Join(fixes, " ")
	return v
}

// explain gives the waiting verdicts if the connection is idle, and otherwise waits for that again.
func (c *connection) explain() error {
	s := c.session
	if !c.unexplained.any() {
		return nil
	}
	s.WakeWhenIdle() // first, or the moment could be missed
	if state := s.State(); !state.Idle() || !state.Usable() {
		return nil
	}
	q := &aside{Session: s}
	for _, f := range c.unexplained.take() {
		written, known := c.known.find(f.table, f.seekKeys)
		if !known && q.lost == nil {
			maxKeys := 0
			if f.seekKeys {
				maxKeys = maxKeysNamed + 1
			}
			written, _ = catalog.ReadWritten(q, f.table.SQL, maxKeys) // a refusal leaves the verdict as it was
			c.known.learn(f.table, written, f.seekKeys)
		}
		f.release(written)
	}
	if q.lost == nil && s.TakeCancel() {
		return c.cancelNext()
	}
	return q.lost
}

// cancelNext fails the statement, if there is one, that the client sent and cancelled while ours ran.
func (c *connection) cancelNext() error {
	s := c.session
	h, _, _ := s.Ahead(0, 0)
	if h.Type != wire.Query && h.Type != wire.Parse && h.Type != wire.Bind {
		return nil
	}
	// A syntax error waits for no lock. Nor does a Bind of a missing statement, but PgBouncer hangs up on one.
	s.SendQuery(link.HandlerFunc(func(kind byte, _ []byte) {
		if kind == wire.ErrorResponse {
			s.Emit(kind, wire.Cancelled)
		}
	}), "pgsluice passes a cancel on")
	if h.Type != wire.Query {
		return nil // the server skips it
	}
	s.Send(wire.Sync, link.Route{})
	return s.Skip(h)
}

// aside is a catalog.Querier for an idle connection. Each query is a short transaction of its own.
type aside struct {
	*session.Session
	lost error
}

var asideSettingsSQL = "SELECT " + rewrite.SetCall("statement_timeout", "2000") + ", " + rewrite.SetCall("jit", "off")

func (q *aside) Query(sql string) ([][][]byte, error) {
	var settings, result session.Result
	q.SendQuery(&settings, asideSettingsSQL)
	q.SendQuery(&result, sql)
	q.Send(wire.Sync, link.Route{Handler: &result})
	if _, q.lost = q.Wait(); q.lost == nil && (settings.Failure != nil || result.Failure != nil) {
		var ignored session.Result
		q.CloseQuery(&ignored)
		q.Send(wire.Sync, link.Route{Handler: &ignored})
		_, q.lost = q.Wait()
	}
	switch {
	case q.lost != nil:
		return nil, q.lost
	case settings.Failure != nil:
		return nil, settings.Failure
	case result.Failure != nil:
		return nil, result.Failure
	}
	return result.Rows, nil
}
