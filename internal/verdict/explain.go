package verdict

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
	maxUnexplained = 64 // per connection; further verdicts go out as they are
	maxKeysNamed   = 8
)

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
	held               *telemetry.Held
}

// unexplained is the verdicts that wait for the connection to be idle, when
// the catalogs can be read outside any transaction of the client's.
type unexplained struct {
	mu      sync.Mutex
	waiting []Finished
}

// Give reports a statement that has run untouched. Either goroutine may call it.
func (c *Conn) Give(f Finished) {
	verdict := Declined(telemetry.Verdict{Rows: f.Rows, SQLState: f.sqlState}, f.Decline)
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
		f.release(written)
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
	u.waiting = append(u.waiting, f)
	return true
}

func (u *unexplained) take() (all []Finished) {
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
func (f *Finished) release(table catalog.Written) {
	v := telemetry.Verdict{Table: table.Name}
	switch {
	case f.seekKeys && len(table.Scanned) > 0:
		v = blameKeys(v, table.Scanned)
	case f.onlyKeys:
		f.held.Drop()
		return
	case f.seekKeys && table.Name != "":
		v = Declined(v, reason.SlowDelete.Because("every key that it reaches has one"))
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
	v = Declined(v, reason.UnindexedKey.Because(strings.Join(names, "; ")))
	v.Fix = strings.Join(fixes, " ")
	return v
}

// Explain gives the waiting verdicts if the connection is idle, and otherwise waits for that again.
func (c *Conn) Explain() error {
	s := c.session
	if !c.unexplained.any() {
		return nil
	}
	s.WakeWhenIdle() // first, or the moment could be missed
	if state := s.Server.State(); !state.Idle() || !state.Usable() {
		return nil
	}
	q := &aside{session: s}
	for _, f := range c.unexplained.take() {
		written, known := c.recall(f)
		if !known && q.lost == nil && (f.seekKeys || c.config.MayLookUp()) {
			maxKeys := 0
			if f.seekKeys {
				maxKeys = maxKeysNamed + 1
			}
			written, _ = catalog.ReadWritten(q, f.Table.SQL, maxKeys) // a refusal leaves the verdict as it was
			c.known.learn(f.Table, written, f.seekKeys)
			c.Describe(f.Table, written.Name, "insert", written.Keys)
		}
		f.release(written)
	}
	if q.lost == nil && s.Turns.TakeCancel() {
		return c.cancelNext()
	}
	return q.lost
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

// aside is a catalog.Querier for an idle connection. Each query is a short transaction of its own.
type aside struct {
	session *session.Session
	lost    error
}

var asideSettingsSQL = "SELECT " + rewrite.SetCall("statement_timeout", "2000") + ", " + rewrite.SetCall("jit", "off")

func (q *aside) Query(sql string) ([][][]byte, error) {
	var settings, result session.Result
	q.session.SendQuery(&settings, asideSettingsSQL)
	q.session.SendQuery(&result, sql)
	q.session.Server.Send(wire.Sync, link.Route{Handler: &result})
	if _, q.lost = q.session.Server.Wait(); q.lost == nil && (settings.Failure != nil || result.Failure != nil) {
		var ignored session.Result
		q.session.CloseQuery(&ignored)
		q.session.Server.Send(wire.Sync, link.Route{Handler: &ignored})
		_, q.lost = q.session.Server.Wait()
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
