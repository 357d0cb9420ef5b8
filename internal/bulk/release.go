package bulk

import (
	"bytes"
	"errors"
	"time"

	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
)

// abortSQL fails as it is parsed, and says why in the server's log.
const abortSQL = "SELECT 'pgsluice rolls this load back'::pg_catalog.int4"

var errNotAborted = errors.New("the server did not fail the transaction of a failed load")

// release ends the bracket with the outcome of its steps, and gives the client its replies.
func (b *bracket) release(outcome error) error {
	var f *failure
	if outcome != nil && !errors.As(outcome, &f) {
		return outcome
	}
	if f != nil {
		return b.releaseFailure(f)
	}
	s := b.session
	b.quiet = true
	b.history.record(b.replies.rows, b.config.MinRows)
	b.sendNotice(b.verdict(b.replies.rows, ""))
	if !b.simple() {
		if !b.statements[0].Returning {
			s.SendClose(link.Route{Handler: &session.Result{}}, 'P', "") // ours could be executed again
		}
		if err := b.replies.send(b.replies.length()); err != nil {
			return err
		}
		return b.awaitSync()
	}

	// A Query's last tag follows its commit, and is not sent if that fails.
	if err := b.replies.send(b.replies.tagMark); err != nil {
		return err
	}
	b.consumeQuery()
	b.trace.Phase("commit", "")
	tag, finish := b.replies.tag, b.finisher()
	s.Send(wire.Sync, link.Route{Watcher: finish, Handler: link.HandlerFunc(func(kind byte, body []byte) {
		if kind == wire.ErrorResponse {
			tag = nil
		} else if kind == wire.ReadyForQuery && tag != nil {
			s.Emit(wire.CommandComplete, tag)
		}
		s.Emit(kind, body)
	})})
	return nil
}

// awaitSync counts the commit towards the load if the client's Sync is already here.
func (b *bracket) awaitSync() error {
	s := b.session
	if s.Client.Buffered() >= wire.HeaderSize {
		if h, err := s.Client.Header(0); err == nil && h.Type == wire.Sync {
			b.trace.Phase("commit", "")
			return s.Pass(h, b.finisher())
		}
	}
	b.finisher().Done(link.Outcome{})
	return s.FlushClient()
}

func (b *bracket) releaseFailure(f *failure) error {
	s := b.session
	state, err := s.Wait()
	if err == nil && !state.Skipping {
		s.SendQuery(&session.Result{}, abortSQL)
		state, err = s.Wait()
	}
	if err != nil {
		return err
	}
	if !state.Skipping {
		return errNotAborted
	}
	b.quiet = true

	if b.simple() && !f.delivered {
		if err := b.preferSyntaxError(f); err != nil {
			return err
		}
	}
	if !f.delivered {
		if err := b.replies.send(f.mark); err != nil {
			return err
		}
		b.sendNotice(b.verdict(0, f.report.Code()))
		s.Emit(wire.ErrorResponse, f.report)
	}
	b.finisher().Done(link.Outcome{SQLState: f.report.Code()})
	if b.simple() {
		b.consumeQuery()
		s.Send(wire.Sync, link.Route{})
	}
	// The server skips whatever is left of an extended-protocol load.
	return s.FlushClient()
}

// preferSyntaxError lets the server parse the Query as the client wrote it. A
// syntax error anywhere in it comes before all else, and must not quote our RETURNING.
func (b *bracket) preferSyntaxError(f *failure) error {
	if b.text == nil || !b.several && !isSyntaxError(f.report) {
		return nil
	}
	s := b.session
	var result session.Result
	// Grammar is checked even in a failed transaction.
	s.Send(wire.Sync, link.Route{Handler: &result})
	s.SendPrepare(&result, loadName, string(b.text), nil)
	s.SendClose(link.Route{Handler: &result}, 'S', loadName)
	if _, err := s.Wait(); err != nil {
		return err
	}
	if isSyntaxError(result.Failure) {
		f.report, f.mark = result.Failure, 0
	}
	return nil
}

func isSyntaxError(report wire.Report) bool {
	file := report.Field(wire.FieldFile)
	return file == "scan.l" || file == "gram.y" || file == "parser.c"
}

// consumeQuery drops the client's Query, once, and does what it would have done to the unnamed statement.
func (b *bracket) consumeQuery() {
	if b.text == nil {
		return
	}
	s, quiet := b.session, link.Route{Handler: &session.Result{}}
	b.text = nil
	s.Client.Discard(b.header.Size)
	s.ForgetUnnamed()
	s.SendClose(quiet, 'S', "")
	s.SendClose(quiet, 'P', "")
}

// finisher reports a bracket once its outcome is final. It may run on either goroutine.
type finisher struct {
	*bracket
	rows, executions int64
	clientWait       time.Duration
}

func (b *bracket) finisher() *finisher {
	f := &finisher{bracket: b, executions: 1, clientWait: b.session.TakeClientWait()}
	if b.replies != nil {
		f.rows = b.replies.rows
		if !b.simple() {
			f.executions = max(1, b.replies.statements)
		}
	}
	return f
}

// Done implements link.Watcher.
func (f *finisher) Done(outcome link.Outcome) {
	n := time.Duration(f.executions)
	e := telemetry.Execution{Query: f.query, Start: f.began, Client: f.clientWait / n, Proxy: f.ownTime / n, Rows: f.rows / f.executions}
	share := time.Since(f.began) / n
	e.Server = max(0, share-e.Client-e.Proxy)
	for i := range f.executions {
		if i == f.executions-1 {
			e.SQLState = outcome.SQLState
		}
		f.session.Config.Trace.Record(e)
		e.Start = e.Start.Add(share)
	}
	f.trace.Finish(f.verdict(f.rows, outcome.SQLState))
}

func (b *bracket) verdict(rows int64, sqlState string) telemetry.Verdict {
	v := telemetry.Verdict{Table: b.table, Accelerated: true, Rows: rows, RoundTrips: b.roundTrips, SQLState: sqlState}
	if b.keys == nil {
		v = declined(v, errorBeforeLoad)
	}
	return v
}

// cloneReport keeps a reply beyond its handler.
func cloneReport(body []byte) wire.Report { return bytes.Clone(body) }
