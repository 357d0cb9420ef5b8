package bulk

import (
	"encoding/binary"
	"unicode/utf8"

	"pgsluice/internal/engine/driver"
	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// queryAdapter is for a load in a simple Query. It runs the statements in the
// extended protocol, where they do not commit, and ends them with a Sync.
type queryAdapter struct {
	at   *attempt
	text []byte // nil once the Query is consumed
}

func (*queryAdapter) obstacle(state link.State) *reason.Decline { return queryObstacle(state) }

func queryObstacle(state link.State) *reason.Decline {
	if state.Executed && !state.InBlock {
		// From 18, a Query would not commit if we had executed anything since the
		// last Sync; and a Sync of ours would commit what the client has.
		return reason.QueryInPipeline.Because("")
	}
	return nil
}

func (q *queryAdapter) Accepts(plan *rewrite.Plan) *reason.Decline {
	if q.at.load.several {
		return plan.Shareable()
	}
	return nil
}

// Guarding has the server take the locks of a WITH's tables before the guard takes the target's, as the Query would.
func (q *queryAdapter) Guarding() {
	s, d := q.at.session, q.at.bracket.Driver
	first := statement.NewCursor(q.text, s.Settings().StandardStrings)
	if !first.Is("with") || q.at.load.several || !q.at.bracket.Plan().HasSources() {
		return
	}
	route := link.Route{Handler: &driver.Statement{OnError: func(report wire.Report) { d.Fail(&driver.Failure{Report: report}) }}}
	s.Server.SendParse(route, "", nil, q.text) // a pooler may answer a named one by itself
}

func (*queryAdapter) Restarted()                                   {}
func (*queryAdapter) obstacleAfterGuard() (*reason.Decline, error) { return nil, nil }

// Store uses the unnamed statement: the Query would have replaced it anyway,
// and the server copies that one's parse tree once less.
func (q *queryAdapter) Store() error {
	s, shift := q.at.session, 0
	if q.at.load.read.Verb == statement.Copy {
		return q.at.storeCopy(false, func(route link.Route) {
			s.Server.SendPrepare(route.Handler, loadName, string(q.text), nil)
			q.consume()
			s.Server.SendBind(route, "", loadName, link.NoArguments, nil)
		})
	}
	if q.at.load.statements[0].InWith() {
		return q.storeEnclosed()
	}
	if stored, err := q.storeConstants(); stored {
		return err
	}
	for i := 0; i < len(q.at.load.statements) && !q.at.bracket.Driver.Failed(); i++ {
		statement := &q.at.load.statements[i]
		route := link.Route{Handler: &results{at: q.at, simple: true, shift: shift}}
		shift += utf8.RuneCount(statement.SQL)
		q.at.sendTwin(route, "", statement, nil)
		columns := 0
		if statement.Returning {
			// Bind must list a format for each of the client's columns before ours.
			s.Server.SendDescribe(route, 'S', "")
			if err := q.at.bracket.Driver.Wait(); err != nil {
				return err
			}
			columns = int(binary.BigEndian.Uint16(q.at.replies.description))
		}
		s.Server.SendBind(route, "", "", link.NoArguments, q.at.resultFormats(nil, nil, columns))
		s.Server.SendExecute(route, "")
		s.Server.SendClose(route, 'S', "")
	}
	return nil
}

func (q *queryAdapter) forward(watch func() link.Watcher) error {
	c, l := q.at.conn, q.at.load
	if l.copyBegun {
		n, err := c.beginCopy(l)
		if err != nil {
			return err
		}
		return n.finish(watch())
	}
	l.asked = l.asked || q.at.bracket.Driver.SentAny()
	c.endQuestions(l)
	return c.session.Pass(l.header, watch())
}

func (q *queryAdapter) succeed() error {
	s := q.at.session
	if err := q.at.replies.send(q.at.replies.tagMark); err != nil {
		return err
	}
	if q.consume(); q.at.mayBeReadyAtOnce() {
		s.Output.Emit(wire.CommandComplete, q.at.replies.tag)
		return q.at.readyAtOnce()
	}
	q.at.trace.Phase("commit", "")
	q.at.conn.endQuery(func() []byte { return q.at.replies.tag }, q.at.finisher())
	return nil
}

// endQuery sends a Query's last tag after the commit, and not if that fails.
func (c *connection) endQuery(tag func() []byte, watcher link.Watcher) {
	s, due := c.session, true
	sendTag := func() {
		if due && tag() != nil {
			s.Output.Emit(wire.CommandComplete, tag())
		}
		due = false
	}
	s.Relay.BeforeNotification(sendTag)
	s.Server.Send(wire.Sync, link.Route{Watcher: watcher, Handler: link.HandlerFunc(func(kind byte, body []byte) {
		switch kind {
		case wire.ErrorResponse:
			due = false
		case wire.ReadyForQuery:
			sendTag()
		}
		s.Output.Emit(kind, body)
	})})
}

func (q *queryAdapter) fail(f *driver.Failure) error {
	s := q.at.session
	s.Server.Send(wire.Sync, driver.Ignore) // until then the server would skip the Close of our unnamed statement
	if err := q.preferSyntaxError(f); err != nil {
		return err
	}
	if err := q.at.report(f); err != nil {
		return err
	}
	q.consume()
	s.Server.Discard('S', driver.Name)
	s.Server.Send(wire.Sync, link.Route{})
	return nil
}

// preferSyntaxError lets the server parse the Query as the client wrote it. A
// syntax error anywhere in it comes before all else, and must not quote our RETURNING.
func (q *queryAdapter) preferSyntaxError(f *driver.Failure) error {
	if q.text == nil || !q.at.load.several && !isSyntaxError(f.Report) {
		return nil
	}
	report, err := q.at.conn.syntaxError(q.text)
	if report != nil {
		f.Report, f.At = report, 0
	}
	return err
}

// syntaxError has the server check some text's grammar, which it does even in a failed transaction.
func (c *connection) syntaxError(text []byte) (wire.Report, error) {
	s := c.session
	var result session.Result
	s.Server.SendPrepare(&result, loadName, string(text), nil)
	s.Server.SendClose(link.Route{Handler: &result}, 'S', loadName)
	s.Server.Send(wire.Sync, driver.Ignore)
	if _, err := s.Server.Wait(); err != nil || !isSyntaxError(result.Failure) {
		return nil, err
	}
	return result.Failure, nil
}

func isSyntaxError(report wire.Report) bool {
	file := report.Field(wire.FieldFile)
	return file == "scan.l" || file == "gram.y" || file == "parser.c"
}

// consume drops the client's Query, once, and does what it would have done to the unnamed statement.
func (q *queryAdapter) consume() {
	if q.text != nil {
		q.text = nil
		q.at.session.Client.Discard(q.at.load.header.Size)
	}
	dropUnnamed(q.at.session)
}
