package bulk

import (
	"errors"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/engine"
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/verdict"
	"pgsluice/internal/wire"
	"pgsluice/internal/worth"
	"pgsluice/rewrite"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// errAnswered says that the client has had, or will get, the replies to a load that was being weighed.
var errAnswered = errors.New("the load has been answered")

// sizeOf describes a load to the policy.
func sizeOf(s *shape, o *statement.Outline, rows, bytes int) worth.Load {
	l := worth.Load{Shape: s.learned, Rows: int64(rows), Bytes: bytes}
	switch {
	case o.Verb == statement.Copy:
		l.Kind, l.Rows = worth.Copied, worth.Unknown
	case rows == statement.UnknownRows:
		l.Kind, l.Rows = worth.Planned, worth.Unknown
	}
	return l
}

// describe finds the load's shape, and fills in what the policy is told of it.
func (c *connection) describe(l *load) {
	c.identify(l)
	if l.worth = sizeOf(l.shape, &l.outline, l.rows, l.header.Size); l.prepared != nil {
		l.worth.Bytes, l.worth.Prepared = l.header.Size+len(l.sql), len(l.sql)
	}
}

// weigh sets the load's step, with the answers to whatever questions the policy has.
func (c *connection) weigh(l *load, asBatch bool) error {
	c.describe(l)
	w := &l.worth
	if !l.whole {
		l.step = worth.Try // to be declined
		return nil
	}
	w.Bound = l.prepared != nil && l.header.Size > len(l.sql)
	w.Batch, w.Standing = asBatch, asBatch && c.engine.InRun()
	if l.several && l.prepared != nil {
		w.Kind = worth.Pipelined
	}
	for {
		if w.Kind == worth.Pipelined && l.rows >= c.config.MinRows {
			c.measureRun(l, int(c.account.RowsWanted(w)))
			w.Rows = int64(l.rows)
		}
		if l.step, l.tooSmall = c.account.Judge(w); l.step == worth.Pass || l.step == worth.Try || l.step == worth.Stand {
			return c.explainParent(l)
		}
		if err := c.inquire(l, c.answer); err != nil || l.locked {
			return err
		}
	}
}

// inquire calls ask, unless the server cannot be asked. A failure, such as a cancel or a timeout, is the load's own.
func (c *connection) inquire(l *load, ask func(*load, *engine.Inquiry) error) (err error) {
	s := c.session
	if !l.asked {
		if l.worth.NoQuestions = c.mustNotWait() || l.several && c.mustParseFirst(l); l.worth.NoQuestions {
			return nil
		}
		if l.state, err = s.Server.Wait(); err != nil {
			return err
		}
	}
	q := c.engine.Inquire(l.state, func() { c.parseAgain(l.prepared) })
	if l.worth.NoQuestions = q == nil || l.prepared == nil && queryObstacle(l.state) != nil; l.worth.NoQuestions {
		return nil
	}
	q.MayParseAgain = c.parsedAlone(l.prepared)
	began := s.Client.Began()
	s.Config.Trace.Busy(l.query, began)
	stop := s.WatchClient(c.engine.Environment().ClientCheckInterval)
	if l.shape != nil { // so that a wait for a lock shows on the page
		l.trace = s.Config.Trace.ResumeLoad(l.trace, l.query, l.kind(), c.verdicts.Name(l.shape.table))
		l.trace.Phase("guard", "")
	}
	defer l.trace.Discard()
	if err = c.parseFirst(l, q); err == nil {
		err = ask(l, q)
	}
	if stop(); err == nil || errors.Is(err, engine.ErrUnanswered) {
		q.Close()
	}
	if q.Driver.SentAny() {
		l.asked = true
		s.Client.CountAsServerTime()
	}
	if errors.Is(err, engine.ErrUnanswered) {
		l.worth.NoQuestions, l.locked = true, errors.Is(err, engine.ErrLocked)
		return nil
	}
	failure, failed := errors.AsType[*driver.Failure](err)
	if !failed {
		return err
	}
	s.Config.Trace.Failed(l.query, 0, failure.Report.Code())
	s.Config.Trace.Record(telemetry.Execution{Query: l.query, Start: began, Server: time.Since(began), SQLState: failure.Report.Code()})
	if l.shape != nil { // a script has none
		c.verdicts.FailedInquiry(verdict.Finished{Query: l.query, Kind: l.kind(), Table: l.shape.table, Took: time.Since(began)}, failure.Report.Code())
	}
	if err := c.failAsItBegan(l, q.Driver); err != nil {
		return err
	}
	if failure.Report = shifted(failure.Report, -len(catalog.Explain)); l.step != worth.Explain {
		failure.Report = failure.Report.With(wire.FieldPosition, "")
	}
	if err := c.gate.fail(l.header, failure, false); err != nil {
		return err
	}
	return errAnswered
}

// answer takes the step that the policy has asked for.
func (c *connection) answer(l *load, q *engine.Inquiry) error {
	if c.examine(l); l.decline != nil {
		if l.step == worth.Explain {
			c.account.Estimated(&l.worth, worth.Unknown, 0)
		}
		return engine.ErrUnanswered
	}
	for c.policy.WantsRoundTrip() {
		took, err := q.RoundTrip()
		if err != nil {
			return err
		}
		c.policy.RoundTrip(took)
	}
	switch l.step {
	case worth.Explain:
		return c.explain(l, q)
	case worth.Hold:
		return c.holdCopy(l, q)
	}
	sketch, err := q.Sketch(l.read.Lookup)
	if err != nil {
		return err
	}
	if written := l.shape.table; written.Qualified && sketch.Exists && sketch.Partitions == 0 {
		c.verdicts.Describe(written, written.Text, "insert", rewrite.RowKeys{All: sketch.Keys})
	}
	table := worth.Table{Keys: sketch.Keys, PartitionedKeys: sketch.PartitionedKeys, Partitions: sketch.Partitions, Keyless: whyKeyless(sketch)}
	if sketch.Deferrable {
		table.ScannedPages = sketch.Pages
	}
	if c.account.Answered(&l.worth, table); l.outline.Verb == statement.Copy && sketch.Keys > 0 {
		return c.admitHold(l, sketch, q)
	}
	return nil
}

func (c *connection) explain(l *load, q *engine.Inquiry) error {
	var types, arguments []byte
	if l.prepared != nil {
		e, _ := c.executionAt(0, l.prepared)
		types, arguments = l.prepared.Types, e.bind.Arguments
	}
	began := time.Now()
	rows, err := q.Estimate(l.sql[:l.outline.End], types, arguments, int64(c.config.MinRows))
	if err != nil {
		rows = worth.Unknown
	}
	c.account.Estimated(&l.worth, rows, time.Since(began))
	return err
}

// follow does with a load what the policy has decided.
func (c *connection) follow(l *load) (handled bool, err error) {
	s := c.session
	if l.slow && l.step == worth.Pass { // its Execute restarts the server's timers, and the rest is weighed again
		return true, c.passExecution(l.first, nil)
	}
	if l.locked { // a try could lose its place in the lock's queue
		l.step, l.tooSmall = worth.Pass, reason.LockWait.Because("")
	}
	if l.step != worth.Pass || l.locked || l.worth.Rows >= int64(c.config.MinRows) {
		tried := *l // which outlasts the message
		return true, c.try(&tried)
	}
	if l.shape.reason.Store(l.tooSmall); l.decline != nil {
		l.shape.reason.Store(l.decline)
	}
	switch {
	case l.prepared == nil:
		c.endQuestions(l)
		return true, s.Pass(l.header, l.shape)
	case l.first.size == 0:
		return true, c.verdicts.PassBind(l.header, nil, l.shape)
	}
	return true, c.passExecution(l.first, l.shape)
}

// endQuestions ends our own implicit transaction, if any, ahead of the client's Query.
func (c *connection) endQuestions(l *load) {
	if l.asked && l.prepared == nil {
		c.session.Server.Send(wire.Sync, driver.Ignore)
	}
}
