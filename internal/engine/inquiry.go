package engine

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"

	"pgsluice/internal/catalog"
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/link"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
)

// Inquiry puts the cheap questions that come before a guard. No answer lets a key go unchecked,
// but SeesCuts and Parse decide what the client sees. The error is ErrUnanswered, a *driver.Failure, or a lost connection.
type Inquiry struct {
	Driver *driver.Driver
	// MayParseAgain says that a Parse whose locks a rollback releases can be repeated, as if it had come later.
	MayParseAgain bool
	guard         guard
	// holdsLocks says that a Parse of the client's has taken locks which only the end of its implicit transaction releases.
	holdsLocks, releasedLocks bool
}

// ErrUnanswered says that the server has refused a question, and that no harm is done.
var ErrUnanswered = errStale

// Inquire returns nil if a question could harm the transaction. The server must be idle. restarted is as Source.Restarted.
func (c *Conn) Inquire(state link.State, restarted func()) *Inquiry {
	if !state.Usable() || recoveryIn(state) == impossible || c.Standing() || rewrite.AdmitVersion(c.major) != nil {
		return nil
	}
	d := driver.New(c.link)
	return &Inquiry{Driver: d, guard: guard{conn: c, driver: d, recovery: recoveryIn(state), restarted: restarted}, holdsLocks: state.Unsynced && !state.InBlock}
}

// Close follows the last question, unless that has failed the transaction.
func (q *Inquiry) Close() {
	if q.releasedLocks {
		q.guard.restarted()
	}
}

// RoundTrip times a request that needs no work.
func (q *Inquiry) RoundTrip() (time.Duration, error) {
	start := time.Now()
	q.guard.conn.link.Server.SendClose(link.Route{Handler: q.Driver.Quiet()}, 'P', driver.Name)
	err := q.Driver.Wait()
	return time.Since(start), err
}

// PreferencesKnown reports whether Environment has the client's current pgsluice.mode and pgsluice.notice.
func (c *Conn) PreferencesKnown() bool { return c.preferencesKnown.Load() }

// Preferences reads them.
func (q *Inquiry) Preferences() error {
	_, err := q.withPreferences("")
	return err
}

func (q *Inquiry) withPreferences(rest string) ([][]byte, error) {
	c := q.guard.conn
	c.preferencesKnown.Store(true)
	rows, err := q.guard.Query("SELECT " + catalog.PreferenceColumns + rest)
	if err != nil {
		return nil, err
	}
	return c.environment.ReadPreferences(rows[0]), nil
}

// Sketch asks about a load's target.
func (q *Inquiry) Sketch(l catalog.Lookup) (catalog.Sketch, error) {
	row, err := q.withPreferences(", " + l.SketchSQL())
	if err != nil {
		return catalog.Sketch{}, err
	}
	return catalog.ReadSketch(&q.guard, l, row)
}

// Reach asks about the tables that a DELETE can reach.
func (q *Inquiry) Reach(l catalog.Lookup) (catalog.ReachSketch, error) {
	return catalog.ReadReach(apart{q, untimedSQL}, l)
}

// SeesCuts reports whether any of the database's code could tell a script from its pieces, and true if that is not known.
func (q *Inquiry) SeesCuts() (bool, error) {
	code, byDefault, err := q.guard.searchCode(apart{q, untimedSQL}, catalog.DefaultSeesCuts)
	return err != nil || code.SeesCuts || byDefault, err
}

// Parse returns the server's objection to a text, if it has one. A syntax error takes no snapshot.
func (q *Inquiry) Parse(sql []byte) (objection wire.Report, err error) {
	g := &q.guard
	handler := &driver.Statement{OnError: func(report wire.Report) { objection = report; g.refused(report) }}
	if err = g.recoverable(func() { g.conn.link.Server.SendPrepare(handler, driver.Name, string(sql), nil) }); errors.Is(err, errStale) {
		err = nil
	}
	return objection, err
}

// Referenced asks which of the target's columns keys refer to.
func (q *Inquiry) Referenced(l catalog.Lookup) ([]string, error) {
	return catalog.ReadReferenced(&q.guard, l)
}

// maxPlanning replaces the client's timeout for an EXPLAIN, since the statement's own plan may be cached.
const maxPlanning = 500 * time.Millisecond

var (
	// The client's timeout is meant for its statement, which may be quicker than the question.
	untimedSQL = "SELECT " + rewrite.SetCall("statement_timeout", "0") + ", " + rewrite.SetCall("jit", "off")
	// Planning can call the user's functions. Its rollback would give up a lock that it had waited for, and so the statement's place in the queue.
	planningSQL = "SELECT " + rewrite.SetCall("transaction_read_only", "on") + ", " + rewrite.SetCall("lock_timeout", "1") +
		", " + rewrite.SetCall("statement_timeout", maxPlanning.String())
	waitersSQL = catalog.Qualified(`SELECT FROM @pg_lock_status() WHERE NOT granted
		AND relation = ANY(ARRAY(SELECT relation FROM @pg_lock_status() WHERE pid = @pg_backend_pid())) LIMIT 1`)
)

// apart asks under settings of its own, and rolls back.
type apart struct {
	inquiry  *Inquiry
	settings string
}

func (a apart) ask(question driver.Statement) (rows [][][]byte, err error) {
	g := &a.inquiry.guard
	if a.inquiry.holdsLocks && !a.inquiry.MayParseAgain { // DDL could get in, and fail the Bind
		return nil, ErrUnanswered
	} else if a.inquiry.holdsLocks {
		if waiting, err := g.Query(waitersSQL); err != nil || len(waiting) > 0 {
			return nil, cmp.Or(err, ErrLocked)
		}
		a.inquiry.releasedLocks = true
	}
	undo := []string{"BEGIN", "ROLLBACK"}
	if g.recovery == bySavepoint {
		undo = []string{"ROLLBACK TO " + savepointName}
	}
	question.OnRow = driver.Collect(&rows)
	err = g.recoverable(func() {
		g.driver.Queue(driver.Statement{SQL: a.settings, OnError: g.refused})
		g.driver.Queue(question)
		for _, sql := range undo {
			g.driver.Queue(driver.Statement{SQL: sql, OnError: question.OnError}) // for a timeout that the question has not noticed
		}
	})
	return rows, err
}

// Query implements catalog.Querier.
func (a apart) Query(sql string) ([][][]byte, error) {
	return a.ask(driver.Statement{SQL: sql, OnError: a.inquiry.guard.refused})
}

// ErrLocked says that a question would have waited for a lock, or given up one that another transaction waits for.
var ErrLocked = fmt.Errorf("a table is locked: %w", ErrUnanswered)

// maxPlan bounds an EXPLAIN's reply, which quotes constants in full.
const maxPlan = 1 << 20

// limited asks what may wait for a lock or take long, and gives up if it does.
type limited struct{ inquiry *Inquiry }

func (l limited) ask(question driver.Statement) ([][][]byte, error) {
	q, began, locked := l.inquiry, time.Now(), false
	question.OnError = func(report wire.Report) {
		locked = report.Code() == pgerrcode.LockNotAvailable
		if locked || report.Code() == pgerrcode.QueryCanceled && time.Since(began) >= maxPlanning { // the limit was ours, so the error is not the client's
			report = wire.NewReport("ERROR", pgerrcode.ObjectInUse, "")
		}
		q.guard.refused(report)
	}
	rows, err := apart{q, planningSQL}.ask(question)
	switch unanswered := errors.Is(err, ErrUnanswered); {
	case unanswered && q.Driver.Cancelled(): // its error was taken for ours
		return nil, q.Driver.FailWith(wire.Cancelled)
	case unanswered && locked:
		return nil, ErrLocked
	}
	return rows, err
}

// Query implements catalog.Querier.
func (l limited) Query(sql string) ([][][]byte, error) { return l.ask(driver.Statement{SQL: sql}) }

// Estimate has the planner guess how many rows a statement will write. From doubtedFrom rows, it also looks at the size of the sources.
func (q *Inquiry) Estimate(sql, types, arguments []byte, doubtedFrom int64) (int64, error) {
	// Planning can reach a foreign server, whose connection a timeout would break for the rest of the transaction.
	code, foreign, err := q.guard.searchCode(apart{q, untimedSQL}, catalog.ForeignTables)
	if err != nil || code.SetsInPlanning || foreign && q.guard.recovery == bySavepoint {
		return 0, cmp.Or(err, ErrUnanswered)
	}
	rows, err := limited{q}.ask(driver.Statement{SQL: catalog.Explain + string(sql), Types: types, Arguments: arguments, MaxRow: maxPlan})
	if err != nil {
		return 0, err
	}
	estimate, ok := catalog.ParseEstimate(rows)
	if !ok {
		return 0, ErrUnanswered
	}
	if estimate.Rows >= doubtedFrom {
		if err := estimate.Clamp(limited{q}); !errors.Is(err, ErrUnanswered) {
			return estimate.Rows, err
		}
	}
	return estimate.Rows, nil
}
