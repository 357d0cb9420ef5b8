package bulk

import (
	"sync"
	"time"

	"pgsluice/internal/engine/gate"
	"pgsluice/internal/link"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/verdict"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/reason"
)

// pass forwards the load untouched, and gives its verdict when it has run.
func (a *attempt) pass(through adapter, decline *reason.Decline) error {
	if a.sharesVerdict() {
		if a.load.batch.verdict.Accelerated { // that one is the earlier batches'
			a.trace = a.session.Config.Trace.StartLoad(a.load.query, a.load.kind(), a.tableName())
		} else {
			a.load.batch.trace = nil
		}
	}
	if handled, err := a.conn.gate.admitAs(a.load.header, gate.Plain); handled || err != nil {
		a.trace.Discard()
		return err
	}
	a.describeTable()
	w := &nativeLoad{attempt: a, sent: time.Now(), pending: 1, verdict: verdict.Declined(a.verdict(0, ""), decline)}
	defer w.Done(link.Outcome{})
	state := a.session.Server.State()
	if state.Usable() && !state.Busy {
		a.conn.sendNotice(w.verdict)
	}
	a.trace.Decline(decline.Code)
	a.trace.Phase("insert", "")
	return through.forward(func() link.Watcher {
		if state.Blind {
			return nil
		}
		return w.expect()
	})
}

// passExecution forwards an execution's messages, with the watcher on its Execute.
func (c *connection) passExecution(e execution, watcher link.Watcher) error {
	s := c.session
	for end := s.Client.Position() + int64(e.size); s.Client.Position() < end; {
		h, err := s.Client.Header(0)
		if err != nil {
			return err
		}
		var w link.Watcher
		if h.Type == wire.Execute {
			w = watcher
		}
		if err := s.Pass(h, w); err != nil {
			return err
		}
	}
	return nil
}

// nativeLoad adds up the outcomes of a declined load's statements.
type nativeLoad struct {
	attempt *attempt
	sent    time.Time

	mu      sync.Mutex
	pending int
	skipped bool
	verdict telemetry.Verdict
}

func (w *nativeLoad) expect() *nativeLoad {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending++
	return w
}

// Done implements link.Watcher.
func (w *nativeLoad) Done(outcome link.Outcome) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.verdict.Rows += outcome.Rows
	w.skipped = w.skipped || outcome.Skipped
	if outcome.SQLState != "" {
		w.verdict.SQLState = outcome.SQLState
	}
	a := w.attempt
	a.trace.Progress(w.verdict.Rows)
	if w.pending--; w.pending > 0 {
		return
	}
	if w.verdict.SQLState == "" && !w.skipped {
		a.conn.account.Ran(a.load.worth.Shape, w.verdict.Rows)
	}
	if a.load.deletes() {
		queries, scannedRows := a.conn.account.DeleteSpares(&a.load.worth, w.verdict.Rows)
		w.verdict.Cascade = telemetry.Cascade{Checks: int64(queries), CouldSave: a.conn.verdicts.SavedOnDelete(queries, scannedRows)}
	}
	a.conn.verdicts.ReleaseLater(a.load.shape.table, a.trace.Hold(w.verdict, false))
	if l := a.load; l.deletes() {
		a.conn.verdicts.DeclinedDelete(verdict.Finished{Query: l.query, Kind: l.kind(), Table: l.shape.table, Took: time.Since(w.sent), Rows: w.verdict.Rows}, w.verdict.SQLState)
	}
}
