package bulk

import (
	"errors"
	"time"

	"pgsluice/internal/engine"
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/engine/gate"
	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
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
	conn    *connection
	load    *load
	session *session.Session
	engine  *engine.Conn
	bracket *engine.Bracket
	trace   *telemetry.Load
	replies *heldReplies
	inBlock bool
	// afterExecute says that an earlier statement shares the load's ReadyForQuery, before which the server may report a setting.
	afterExecute bool
	enclosed     *enclosedResult // nil unless the load is an INSERT in a WITH

	began   time.Time
	arrival time.Duration // how long its first messages took to come
	ownTime time.Duration
}

// try runs a load in a bracket if it can, and forwards it untouched if not.
func (c *connection) try(l *load, adapt func(*attempt) adapter) error {
	s := c.session
	if l.batch != nil {
		class := gate.Batch
		if c.bindsLastParsed(l.header) {
			class = gate.ParsedBatch
		}
		if handled, err := c.gate.admitAs(l.header, class); handled || err != nil {
			return err
		}
	}
	a := &attempt{conn: c, session: s, engine: c.engine, load: l, began: s.Client.Began(), replies: newHeldReplies(s, c.config.Budget)}
	defer a.replies.close()
	a.replies.holdsAll = l.deletes()
	a.arrival, a.ownTime = s.Client.Arrived().Sub(a.began), time.Since(s.Client.Arrived())
	through := adapt(a)
	if c.mustNotWait() {
		a.begin(through, link.State{})
		return a.pass(through, reason.UnansweredSync.Because(""))
	}
	state, err := s.Server.Wait()
	if err != nil {
		return err
	}
	if state.Skipping {
		return s.Pass(l.header, nil)
	}
	a.begin(through, state)
	defer a.bracket.Free()

	decline, err := a.admit(through, state)
	if decline != nil {
		return a.pass(through, decline)
	}
	if err == nil {
		err = a.bracket.Run()
	}
	if undone, ok := errors.AsType[*engine.Undone](err); ok {
		return a.pass(through, undone.Why)
	}
	return a.conclude(through, err)
}

func (a *attempt) begin(through adapter, state link.State) {
	s := a.session
	a.afterExecute = state.Executed
	if a.inBlock = state.InBlock; !a.inBlock {
		a.load.batch = nil // the block's end was still unanswered when the load was taken for one
	}
	if small := a.load.batch != nil && a.load.rows < a.conn.config.MinRows; small && a.load.batch.trace != nil {
		a.trace = a.load.batch.trace
	} else if a.trace = s.Config.Trace.StartLoad(a.load.query, a.load.kind, a.tableName()); small {
		a.load.batch.trace = a.trace
	}
	a.trace.Phase("guard", "")
	s.Config.Trace.Busy(a.load.query, a.began)
	s.Client.TakeWait()
	load := engine.Load{
		Read: a.load.read, Decline: a.load.decline, Identity: a.load.history, Source: through, Trace: a.trace,
		Batch: a.load.batch != nil, Rows: a.expectedRows(), Long: a.load.rows == statement.UnknownRows || a.load.rows >= longLoad,
		CommitFollows: a.load.header.Type == wire.Query && !state.InBlock,
	}
	load.WholeTransaction = (load.CommitFollows || a.load.syncFollows) && !a.load.several && !state.InBlock && !state.BlockInDoubt && !state.Executed
	if a.load.decline == nil {
		load.First = &a.load.statements[0]
	}
	a.bracket = a.engine.Begin(load)
}

// expectedRows may fall short for a pipeline, of which only the start has been counted.
func (a *attempt) expectedRows() int64 {
	if last := a.load.history.lastRows.Load(); last > 0 && (a.load.rows == statement.UnknownRows || a.load.kind == "pipeline") {
		return max(last, int64(a.load.rows))
	}
	return int64(a.load.rows)
}

func (a *attempt) admit(through adapter, state link.State) (*reason.Decline, error) {
	if !state.Usable() {
		return reason.FailedTransaction.Because(""), nil
	}
	if decline := through.obstacle(state); decline != nil {
		return decline, nil
	}
	if a.load.decline == nil && a.load.history.takeRest() {
		return reason.LittleGain.Because(""), nil
	}
	decline, err := a.bracket.Guard(state)
	if decline == nil && err == nil {
		decline, err = through.obstacleAfterGuard()
	}
	if decline != nil {
		a.noteDecline(decline)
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
		a.noteBatch()
		a.load.history.record(a.replies.rows, a.conn.config.MinRows)
		if len(a.bracket.Plan().Keys) > 0 {
			a.load.history.recordGain(a.replies.rows, a.bracket.Checks(), a.conn.config.MinRows)
		}
		if a.engine.KeepsKeys() {
			a.session.WakeWhenIdle()
		}
		if !a.sharesVerdict() {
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
	a.conn.twins.forget()
	if err := through.fail(failure); err != nil {
		return err
	}
	a.conn.finishVerdicts()
	return a.session.Output.Flush()
}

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
	return a.conn.verdicts.LearnName(a.load.table, func() (string, error) {
		if name := a.bracket.Table(); name != "" {
			return name, nil
		}
		return a.bracket.LookUp(state, a.load.table)
	})
}

// tableName is the load's table as the catalogs name it, or else as the client did.
func (a *attempt) tableName() string {
	if a.bracket != nil && a.bracket.Table() != "" {
		return a.bracket.Table()
	}
	return a.conn.verdicts.Name(a.load.table)
}
