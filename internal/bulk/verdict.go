package bulk

import (
	"cmp"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/engine"
	"pgsluice/internal/link"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/verdict"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

func (c *connection) sendNotice(v telemetry.Verdict) {
	c.verdicts.Notify(v, c.engine.Environment().Notice)
}

func (a *attempt) verdict(rows int64, sqlState string) telemetry.Verdict {
	b := a.bracket
	v := telemetry.Verdict{Table: a.tableName(), Accelerated: true, Rows: rows, RoundTrips: b.Driver.RoundTrips(), SQLState: sqlState}
	if v.Detail = a.cascadeDetail(); !b.Ran() {
		v = verdict.FailedEarly(v)
	}
	return v
}

// keylessParent is the policy's reason for a table that has no key, but that keys refer to.
var keylessParent = reason.NoForeignKeys.Because("")

func whyKeyless(sketch catalog.Sketch) *reason.Decline {
	switch {
	case sketch.KeysDisabled:
		return reason.KeysDisabled.Because("")
	case sketch.Referenced:
		return keylessParent
	}
	return nil
}

// explainParent corrects that reason for an update of a referenced column. It asks once for each shape.
func (c *connection) explainParent(l *load) (err error) {
	if l.tooSmall != keylessParent || l.outline.Verb != statement.Update {
		return nil
	}
	if c.examine(l); l.shape.asParent == nil && l.decline == nil {
		err = c.inquire(l, func(l *load, q *engine.Inquiry) error {
			referenced, err := q.Referenced(l.read.Lookup)
			l.shape.asParent = cmp.Or(rewrite.AdmitAssigned(l.read, referenced), keylessParent)
			return err
		})
	}
	l.tooSmall = cmp.Or(l.shape.asParent, keylessParent)
	return err
}

// finisher reports a bracket once its outcome is final. It may run on either goroutine.
type finisher struct {
	at         *attempt
	verdict    telemetry.Verdict
	work       []telemetry.Work // for the account: the target first, then any table that a cascade has changed
	shared     bool             // with other batches, so it is given when they end
	executions int64
	clientWait time.Duration
}

func (a *attempt) finisher() *finisher {
	f := &finisher{at: a, verdict: a.verdict(a.replies.rows, ""), shared: a.sharesVerdict(), executions: 1, clientWait: a.arrival + a.session.Client.TakeWait()}
	f.work = a.work()
	if a.load.header.Type != wire.Query {
		f.executions = max(1, a.replies.statements)
	}
	return f
}

func (a *attempt) work() []telemetry.Work {
	a.describeTable()
	b := a.bracket
	own := telemetry.Work{Table: a.tableName(), Kind: a.load.kind(), Rows: a.replies.rows, Spared: b.Checks(), HandedBack: b.HandedBack}
	if own.Saved = time.Duration(own.Spared) * a.conn.verdicts.SavedPerCheck(b.KeysPerRow()); a.load.deletes() {
		_, scannedRows := a.conn.account.DeleteSpares(&a.load.worth, own.Rows)
		own.Saved = a.conn.verdicts.SavedOnDelete(float64(own.Spared), scannedRows)
	}
	return append([]telemetry.Work{own}, a.cascadeWork()...)
}

// describeTable passes on to the account what the guard has learnt.
func (a *attempt) describeTable() {
	a.conn.verdicts.Describe(a.load.shape.table, a.tableName(), a.load.kind(), a.bracket.KeysPerRow())
}

// Done implements link.Watcher.
func (f *finisher) Done(outcome link.Outcome) {
	if f.work[0].SQLState = outcome.SQLState; outcome.SQLState != "" {
		f.work = f.work[:1]
	}
	for _, w := range f.work {
		f.at.session.Config.Trace.Count(w)
	}
	n := time.Duration(f.executions)
	e := telemetry.Execution{Query: f.at.load.query, Start: f.at.began, Client: f.clientWait / n, Proxy: f.at.ownTime / n, Rows: f.verdict.Rows / f.executions}
	if outcome.SQLState != "" {
		e.Rows = 0
	}
	share := time.Since(f.at.began) / n
	e.Server = max(0, share-e.Client-e.Proxy)
	for i := range f.executions {
		if i == f.executions-1 {
			e.SQLState = outcome.SQLState
		}
		f.at.session.Config.Trace.Record(e)
		e.Start = e.Start.Add(share)
	}
	if f.verdict.SQLState = outcome.SQLState; !f.verdict.Accelerated {
		f.verdict = verdict.FailedEarly(f.verdict)
	}
	if !f.shared || outcome.SQLState != "" {
		f.at.trace.Finish(f.verdict)
	}
}
