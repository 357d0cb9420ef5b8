package bulk

import (
	"cmp"
	"errors"
	"time"

	"pgsluice/internal/engine"
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
	"pgsluice/internal/worth"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// longLoad is the number of rows from which DDL in mid-load is worth looking for before the check.
const longLoad = 5000

// adapter carries a load between the client's messages and the engine. There is one for each way of arriving.
type adapter interface {
	engine.Source
	// These say why the connection's state, or the messages, rule out a bracket.
	obstacle(link.State) *reason.Decline
	obstacleAfterGuard() (*reason.Decline, error)
	// Exactly one of these ends an attempt, and consumes the load's messages.
	forward(watch func() link.Watcher) error
	succeed() error
	fail(*driver.Failure) error
}

// attempt is one load, and what every adapter needs for it.
type attempt struct {
	conn     *connection
	load     *load
	session  *session.Session
	engine   *engine.Conn
	bracket  *engine.Bracket
	trace    *telemetry.Load
	replies  *heldReplies
	merged   bool            // some of a pipeline's rows went as a COPY
	enclosed *enclosedResult // nil unless the load is an INSERT in a WITH

	began   time.Time
	arrival time.Duration // how long its first messages took to come
	ownTime time.Duration
}

// try runs a load in a bracket if it can, and forwards it untouched if not.
func (c *connection) try(l *load) error {
	s := c.session
	if l.step == worth.Stand {
		if handled, err := c.gate.admitAs(l.header, c.classOfBatch(l)); handled || err != nil {
			return err
		}
		l.batch = c.batchVerdictOf(l)
	}
	a := &attempt{conn: c, session: s, engine: c.engine, load: l, began: s.Client.Began(), replies: newHeldReplies(s, c.config.Budget)}
	defer a.replies.close()
	a.replies.holdsAll = l.deletes()
	a.arrival, a.ownTime = s.Client.Arrived().Sub(a.began), time.Since(s.Client.Arrived())
	var through adapter = &queryAdapter{at: a, text: l.sql}
	if l.prepared != nil {
		through = &pipelineAdapter{at: a, prepared: l.prepared, first: l.first, justParsed: s.JustParsed(l.prepared)}
	}
	if l.step == worth.Pass {
		return a.passAsSmall(through)
	}
	if c.examine(l); c.mustParseFirst(l) {
		if l.several {
			a.begin(through)
			return a.pass(through, reason.InScript.Because(""))
		}
		if err := c.inquire(l, func(*load, *engine.Inquiry) error { return nil }); err != nil {
			return err
		}
	}
	c.gate.classifier.queried.Store(true)
	if !l.asked {
		if c.mustNotWait() {
			a.begin(through)
			return a.pass(through, reason.UnansweredSync.Because(""))
		}
		var err error
		if l.state, err = s.Server.Wait(); err != nil {
			return err
		}
	}
	if l.state.Skipping {
		return s.Pass(l.header, nil)
	}
	a.begin(through)
	defer a.bracket.Free()

	decline, err := a.admit(through, l.state)
	if decline != nil {
		return a.pass(through, decline)
	}
	if err == nil {
		err = a.bracket.Run()
	}
	if undone, ok := errors.AsType[*engine.Undone](err); ok {
		c.account.DeleteDeclined(&l.worth, undone.Why)
		return a.pass(through, undone.Why)
	}
	return a.conclude(through, err)
}

// passAsSmall is for a load that the policy leaves alone. The server is asked only whether the client wants to be told.
func (a *attempt) passAsSmall(through adapter) error {
	c, l := a.conn, a.load
	if !c.engine.PreferencesKnown() {
		if err := c.inquire(l, func(_ *load, q *engine.Inquiry) error { return q.Preferences() }); err != nil {
			return err
		}
	}
	l.decline = cmp.Or(l.decline, l.tooSmall)
	a.begin(through)
	return a.pass(through, l.decline)
}

func (a *attempt) begin(through adapter) {
	s, l, state := a.session, a.load, a.load.state
	if !state.InBlock {
		l.batch = nil // the block's end was still unanswered when the load was taken for one
	}
	if small := l.batch != nil && l.rows < a.conn.config.MinRows; small && l.batch.trace != nil {
		a.trace = l.batch.trace
	} else if a.trace = s.Config.Trace.ResumeLoad(l.trace, l.query, l.kind(), a.tableName()); small {
		l.batch.trace = a.trace
	}
	a.trace.Phase("guard", "")
	s.Config.Trace.Busy(l.query, a.began)
	s.Client.TakeWait()
	load := engine.Load{
		Read: l.read, Decline: l.decline, Source: through, Trace: a.trace,
		Batch: l.batch != nil, Long: l.rows == statement.UnknownRows || l.rows >= longLoad,
		CommitFollows: l.header.Type == wire.Query && !state.InBlock,
	}
	load.WholeTransaction = (load.CommitFollows || l.syncFollows) && !l.several && !state.InBlock && !state.BlockInDoubt && !state.Executed
	if l.decline == nil {
		load.First = &l.statements[0]
	}
	a.bracket = a.engine.Begin(load)
}

func (a *attempt) admit(through adapter, state link.State) (*reason.Decline, error) {
	if !state.Usable() {
		return reason.FailedTransaction.Because(""), nil
	}
	if decline := through.obstacle(state); decline != nil {
		return decline, nil
	}
	decline, err := a.bracket.Guard(state)
	if decline == nil && err == nil {
		decline, err = through.obstacleAfterGuard()
	}
	if decline != nil {
		if a.noteDecline(decline); a.load.step == worth.Stand {
			a.conn.account.Batch(&a.load.worth, false)
		}
		if a.engine.Standing() {
			return decline, nil
		}
		if err := a.nameTable(state); err != nil {
			return nil, err
		}
	}
	return decline, err
}

// conclude gives the client its replies.
func (a *attempt) conclude(through adapter, outcome error) error {
	if outcome == nil && a.replies.err != nil {
		outcome = &driver.Failure{Report: driver.StorageError(a.replies.err), At: driver.LastResult}
	}
	if outcome == nil {
		a.learn()
		if a.engine.KeepsKeys() {
			a.session.WakeWhenIdle()
		}
		if a.sharesVerdict() {
			a.load.batch.verdict = a.verdict(a.load.batch.verdict.Rows+a.replies.rows, "")
		} else {
			a.conn.sendNotice(a.verdict(a.replies.rows, ""))
		}
		return through.succeed()
	}
	failure, ok := errors.AsType[*driver.Failure](outcome)
	if !ok {
		return outcome
	}
	if err := a.bracket.Abort(); err != nil {
		return err
	}
	if a.load.deletes() {
		if err := a.conn.failAsItBegan(a.load, a.bracket.Driver); err != nil {
			return err
		}
	}
	a.conn.twins.forget()
	if err := through.fail(failure); err != nil {
		return err
	}
	a.conn.finishVerdicts()
	return a.session.Output.Flush()
}

// learn tells the policy what the bracket has gained.
func (a *attempt) learn() {
	l, w := a.load, &a.load.worth
	if w.Kind == worth.Pipelined {
		w.Rows = a.replies.statements * int64(l.outline.Rows)
	}
	if l.deletes() {
		a.conn.account.Deleted(w, a.bracket.Checks())
	} else if len(a.bracket.Plan().Keys) > 0 {
		scanned, singly := a.bracket.Toil()
		a.conn.account.Accelerated(w, worth.Outcome{
			Rows: a.replies.rows, Checks: a.bracket.Checks(), Merged: a.merged, Kept: a.engine.KeepsKeys(), Scanned: scanned, Singly: singly,
		})
	} else {
		a.conn.account.Carried(w)
	}
	if l.step == worth.Stand {
		a.conn.account.Batch(w, true)
	}
}

// mayBeReadyAtOnce is false if an earlier statement shares the load's ReadyForQuery, before which the server may report a setting.
func (a *attempt) mayBeReadyAtOnce() bool { return a.engine.Standing() && !a.load.state.Executed }

// readyAtOnce ends a batch while the bracket stands. A Sync inside a block cannot fail, so the client need not wait for it.
func (a *attempt) readyAtOnce() error {
	s := a.session
	s.Server.Send(wire.Sync, driver.Ignore)
	s.Output.Emit(wire.ReadyForQuery, []byte{'T'})
	err := s.Output.Flush()
	a.finisher().Done(link.Outcome{})
	return err
}

// report gives the client the replies that come before a failure, and then its error.
func (a *attempt) report(f *driver.Failure) error {
	if f.At != delivered {
		if err := a.replies.send(a.replies.offset(f.At)); err != nil {
			return err
		}
		a.conn.sendNotice(a.verdict(0, f.Report.Code()))
		a.session.Output.Emit(wire.ErrorResponse, f.Report)
	}
	a.finisher().Done(link.Outcome{SQLState: f.Report.Code()})
	return nil
}

// addTag holds a statement's CommandComplete.
func (a *attempt) addTag(body []byte) {
	a.replies.addTag(body)
	a.bracket.AddStatements(1)
	a.bracket.AddStored(wire.TagRows(body))
}

// nameTable learns the full name of a declined load's table, while the guard can still recover from an error.
func (a *attempt) nameTable(state link.State) error {
	return a.conn.verdicts.LearnName(a.load.shape.table, func() (string, error) {
		if name := a.bracket.Table(); name != "" {
			return name, nil
		}
		return a.bracket.LookUp(state, a.load.shape.table)
	})
}

// tableName is the load's table as the catalogs name it, or else as the client did.
func (a *attempt) tableName() string {
	if a.bracket != nil && a.bracket.Table() != "" {
		return a.bracket.Table()
	}
	return a.conn.verdicts.Name(a.load.shape.table)
}
