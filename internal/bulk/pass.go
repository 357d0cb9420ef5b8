package bulk

import (
	"sync"

	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
)

var errorBeforeLoad = rewrite.ProtocolState.Because("the statement failed before it could start")

func declined(v telemetry.Verdict, decline *rewrite.Decline) telemetry.Verdict {
	v.Accelerated, v.Reason, v.Detail, v.Fix = false, decline.Code, decline.Sentence(), decline.Fix
	return v
}

// giveVerdict reports a load that was not timed. Either goroutine may call it.
func (c *connection) giveVerdict(query telemetry.Query, kind, table string, rows int64, decline *rewrite.Decline) {
	c.session.Config.Trace.StartLoad(query, kind, table).Finish(declined(telemetry.Verdict{Rows: rows}, decline))
}

func (c *connection) sendNotice(v telemetry.Verdict) {
	if c.config.Notices || c.environment.Notice {
		c.session.Emit(wire.NoticeResponse, wire.NewReport("NOTICE", "00000", v.Notice()))
	}
}

// pass forwards the load untouched, and gives its verdict when it has run.
func (b *bracket) pass(decline *rewrite.Decline) error {
	s := b.session
	w := &nativeLoad{bracket: b, pending: 1, verdict: declined(telemetry.Verdict{Table: b.table, RoundTrips: b.roundTrips}, decline)}
	defer w.Done(link.Outcome{})
	state := s.State()
	if state.Usable() && !state.Busy {
		b.sendNotice(w.verdict)
	}
	b.trace.Phase("insert", "")
	if b.simple() && b.injected {
		s.Send(wire.Sync, link.Route{Handler: &session.Result{}}) // ends our own implicit transaction, if any
	}
	watch := func() link.Watcher {
		if state.Blind {
			return nil
		}
		return w.expect()
	}
	if b.first.size == 0 {
		return s.Pass(b.header, watch())
	}
	for e, ok := b.first, true; ok; e, ok = b.executionAt(0, b.prepared) {
		if err := b.passExecution(e, watch()); err != nil || !b.several {
			return err
		}
	}
	return nil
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
	bracket *bracket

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
	b := w.bracket
	b.trace.Progress(w.verdict.Rows)
	if w.pending--; w.pending > 0 {
		return
	}
	if w.verdict.SQLState == "" && !w.skipped {
		b.history.record(w.verdict.Rows, b.config.MinRows)
	}
	b.trace.Finish(w.verdict)
}
