package bulk

import (
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
)

// bracket is one load's passage through the server with key triggers off.
//
// Its safety rests on one rule: between switching triggers off and the end of
// the check, nothing is sent that could commit. Every way out of run is success,
// a failed transaction, or a closed connection, and the last two roll back
// both the rows and the switch.
//
// Handlers fill in its fields on the server goroutine; read them after wait.
type bracket struct {
	*connection
	*load
	trace *telemetry.Load

	// Set by the guard.
	facts    *catalog.Facts
	plan     *rewrite.Plan
	terms    rewrite.Terms
	variants []*variant
	injected bool // the server has been sent something of ours

	keys    *keys
	replies *heldReplies

	failure *failure
	failed  atomic.Bool // failure is set; may be read without waiting

	began, deadline time.Time
	cancelled       bool
	tuned           bool // planner settings are changed, and the closing fingerprint is still to come
	quiet           bool // no handler will touch keys or replies again
	roundTrips      int
	ownTime         time.Duration
}

// attempt runs a load in a bracket if it can, and forwards it untouched if not.
func (c *connection) attempt(l *load) error {
	b := &bracket{connection: c, load: l, began: c.session.Began()}
	b.ownTime = time.Since(b.began)
	if c.mustNotWait() {
		b.start()
		return b.pass(rewrite.ProtocolState.Because("an earlier Sync is unanswered, and a pooler may be behind the proxy"))
	}
	state, err := c.session.Wait() // 1. so that no pooler can hand an open bracket to another client
	if err != nil {
		return err
	}
	if state.Skipping {
		return c.session.Pass(l.header, nil)
	}
	b.start()
	defer b.free()

	decline, err := b.guard(state) // 2. lock the target, 3. confirm the facts and the role
	if err == nil && decline != nil {
		return b.pass(decline)
	}
	if err == nil {
		err = b.run()
	}
	return b.release(err) // 8. only now may a Sync or the client's next message follow
}

func (b *bracket) run() error {
	b.keys, b.replies = newKeys(b.plan, b.config.Budget), newHeldReplies(b.session, b.config.Budget)
	b.trace.Phase("insert", "")
	if err := b.switchOff(); err != nil {
		return err
	}
	if err := b.store(); err != nil { // 4. learning the keys of the rows stored
		return err
	}
	if err := b.switchBack(); err != nil { // 5.
		return err
	}
	return b.check() // 6. the keys, 7. the fingerprint again
}

func (b *bracket) start() {
	s := b.session
	if b.several && !b.simple() {
		b.kind = "pipeline"
	}
	b.trace = s.Config.Trace.StartLoad(b.query, b.kind, b.table)
	b.trace.Phase("guard", "")
	s.Config.Trace.Busy(b.query, b.began)
	s.TakeCancel() // one that came earlier was not for this statement
	s.TakeClientWait()
	b.deadline = time.Now()
}

func (b *bracket) free() {
	if b.keys == nil {
		return
	}
	if !b.quiet { // the connection is lost or there was a panic, and a handler may still be running
		b.session.Abandon()
	}
	b.keys.close()
	b.replies.close()
}

func (b *bracket) switchOff() error {
	b.deadline = b.deadline.Add(b.environment.StatementTimeout)
	if !b.several { // each of several statements gets the whole timeout
		if err := b.keepDeadline(); err != nil {
			return err
		}
	}
	b.session.SendQuery(b.ownStep(nil), "SELECT "+rewrite.SwitchCall(b.environment, "replica"))
	return nil
}

// switchBack is explicit. Left to COMMIT, deferred triggers would run with keys off.
func (b *bracket) switchBack() error {
	restored := ""
	b.tuned = true
	b.session.SendQuery(b.ownStep(func(row [][]byte) { restored = string(row[0]) }),
		"SELECT "+rewrite.SwitchCall(b.environment, b.environment.ReplicationRole)+", "+plannerCalls(nil))
	if err := b.wait(); err != nil {
		return err
	}
	if restored != b.environment.ReplicationRole {
		return b.abort(errNotRestored)
	}
	if b.several {
		b.deadline = time.Now().Add(b.environment.StatementTimeout)
	}
	return nil
}

// plannerCalls sets the PlannerSettings to values, or off if that is nil.
func plannerCalls(values []string) string {
	calls := make([]string, len(catalog.PlannerSettings))
	for i, name := range catalog.PlannerSettings {
		value := "off"
		if values != nil {
			value = values[i]
		}
		calls[i] = rewrite.SetCall(name, value)
	}
	return strings.Join(calls, ", ")
}

// reopen undoes sendClosing, when more of the check turns out to be needed.
func (b *bracket) reopen() {
	if !b.tuned {
		b.tuned = true
		b.session.SendQuery(b.ownStep(nil), "SELECT "+plannerCalls(nil))
	}
}

// sendClosing restores the settings and takes the fingerprint again. Every
// table involved is locked by now, so if it still matches, it held throughout.
func (b *bracket) sendClosing() {
	b.tuned = false
	// Restored first: the fingerprint's plan needs a bitmap scan to stay cheap on large catalogs.
	b.session.SendQuery(b.ownStep(nil), "SELECT "+plannerCalls(b.environment.Planner))
	sql := "SELECT " + b.facts.Exposed.SQL
	if timeout := b.environment.StatementTimeout; timeout > 0 {
		sql += ", " + timeoutCall(timeout)
	}
	b.session.SendQuery(b.ownStep(func(row [][]byte) {
		if string(row[0]) != b.facts.Exposed.Value {
			b.fail(&failure{report: errRulesChanged, mark: b.replies.lastMark})
		}
	}), sql)
}

// keepDeadline comes before each step that can take long. To the client the
// steps are one statement, but the server restarts statement_timeout for each,
// and drops a cancel that arrives between two.
func (b *bracket) keepDeadline() error {
	if b.isCancelled() {
		return b.abort(session.Cancelled)
	}
	if b.environment.StatementTimeout == 0 {
		return nil
	}
	left := time.Until(b.deadline)
	if left < time.Millisecond {
		return b.abort(errTimedOut)
	}
	b.session.SendQuery(b.ownStep(nil), "SELECT "+timeoutCall(left))
	return nil
}

func timeoutCall(timeout time.Duration) string {
	return rewrite.SetCall("statement_timeout", strconv.FormatInt(timeout.Milliseconds(), 10))
}

func (b *bracket) isCancelled() bool {
	b.cancelled = b.cancelled || b.session.TakeCancel()
	return b.cancelled
}

// wait returns once the server has caught up. The error is the load's first failure, or a lost connection.
func (b *bracket) wait() error {
	b.roundTrips++
	if _, err := b.session.Wait(); err != nil {
		return err
	}
	if b.failed.Load() {
		return b.failure
	}
	return nil
}

// ownStep handles the replies to a statement of the proxy's. onRow may be nil.
func (b *bracket) ownStep(onRow func(row [][]byte)) link.Handler {
	var row [][]byte
	return link.HandlerFunc(func(kind byte, body []byte) {
		switch {
		case kind == wire.ErrorResponse:
			b.failOwnStep(body)
		case kind == wire.DataRow && onRow != nil:
			row, _ = wire.ViewDataRow(row[:0], body)
			onRow(row)
		}
	})
}

// Query implements catalog.Querier.
func (b *bracket) Query(sql string) ([][][]byte, error) {
	b.injected = true
	b.roundTrips++
	rows, err := b.session.Query(sql)
	if report := wire.Report(nil); errors.As(err, &report) {
		b.failOwnStep(report)
		return nil, b.failure
	}
	return rows, err
}
