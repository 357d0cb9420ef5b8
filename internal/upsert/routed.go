package upsert

import (
	"bytes"
	"strings"

	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/wire"
)

// routedExecution is the one execution sent to a leaf whose outcome is not yet dealt
// with. The client goroutine fills it in before sending. Its handlers then own it,
// on the server goroutine, until finishRouted has waited for them.
type routedExecution struct {
	session *session.Session
	// Made once, since a method value allocates.
	control, guard, result, ready link.Route

	statement     *statement // nil when there is none
	route         *route
	rootName      string
	inBlock       bool
	bind, execute []byte // the bodies of the client's messages

	guardsLeft int         // guarded Binds not yet answered
	failure    wire.Report // of one of them
}

func (e *routedExecution) init(s *session.Session) {
	e.session = s
	e.control.Handler = link.HandlerFunc(e.controlReply)
	e.guard.Handler = link.HandlerFunc(e.guardReply)
	e.result.Handler = link.HandlerFunc(e.resultReply)
	e.ready.Handler = link.HandlerFunc(e.readyReply)
}

// sendRouted sends an execution to its leaf, in one write, and does not wait:
//
//	Bind, Describe   the client's own: they lock the root, check the statement and
//	                 its parameters, and describe the result as the root's
//	SAVEPOINT        inside BEGIN, so that a failed guard can be undone
//	Bind ...         each level in between, top down, for its lock
//	Bind             the leaf's statement, which takes over the unnamed portal
//	RELEASE          before anything is written, so no subtransaction id is used
//	Execute, Sync    the client's own
func (c *conn) sendRouted(st *statement, r *route, x *execution) error {
	e := &c.routed
	e.statement, e.route, e.rootName, e.inBlock = st, r, st.tree.Root.Name, x.inBlock
	e.bind, e.execute = append(e.bind[:0], x.bindBody...), append(e.execute[:0], x.executeBody...)
	e.guardsLeft, e.failure = 0, nil
	for level := r; level != nil; level = level.parent {
		level.used = true
		e.guardsLeft++
	}

	if err := c.Pass(x.bind, nil); err != nil {
		return err
	}
	if x.describe.Size > 0 {
		if err := c.Pass(x.describe, nil); err != nil {
			return err
		}
	}
	if x.inBlock {
		c.sendControl(c.names.savepoint)
	}
	c.sendLocks(r.parent)
	// The view points into the client's buffer, which stays put while we only consume.
	c.Server.SendBind(e.guard, "", r.name, x.view.Arguments, x.view.ResultFormats)
	if x.inBlock {
		c.Server.SendBind(e.control, c.names.release, c.names.release, link.NoArguments, nil)
		c.Server.SendExecute(e.control, c.names.release)
		c.Server.SendClose(e.control, 'P', c.names.release)
	}
	result := link.Route{Handler: e.result.Handler, RelayRows: true, Traced: true, Query: st.client.Query}
	if err := c.Server.Forward(x.execute, result); err != nil {
		return err
	}
	return c.Server.Forward(x.sync, e.ready)
}

func (c *conn) sendLocks(level *route) {
	if level != nil {
		c.sendLocks(level.parent)
		c.Server.SendBind(c.routed.guard, "", level.name, link.NoArguments, nil)
	}
}

func (c *conn) sendControl(name string) {
	c.Server.SendBind(c.routed.control, "", name, link.NoArguments, nil)
	c.Server.SendExecute(c.routed.control, "")
}

// controlReply lets only an error through, which fails the client's statement.
func (e *routedExecution) controlReply(kind byte, body []byte) {
	if kind == wire.ErrorResponse {
		e.session.Output.Emit(kind, body)
	}
}

func (e *routedExecution) guardReply(kind byte, body []byte) {
	switch kind {
	case wire.BindComplete:
		e.guardsLeft--
	case wire.ErrorResponse:
		e.failure = bytes.Clone(body)
		if code := e.failure.Code(); isInterruption(code) {
			e.session.Tally.FailExecution(code)
		} else {
			e.session.Tally.HoldExecution()
		}
	}
}

// resultReply relays the end of the Execute. Root and leaf have the same grants,
// but a role that lacks them would be told so about the leaf.
func (e *routedExecution) resultReply(kind byte, body []byte) {
	if report := wire.Report(body); kind == wire.ErrorResponse &&
		report.Field(wire.FieldRoutine) == "aclcheck_error" && report.Field(wire.FieldWhere) == "" {
		body = report.With(wire.FieldMessage, renameTable(report.Field(wire.FieldMessage), e.route.node.Name, e.rootName))
	}
	e.session.Output.Emit(kind, body)
}

// renameTable replaces the last whole-word mention of a table, in a message in any language.
func renameTable(message, from, to string) string {
	inName := func(i int) bool {
		return i >= 0 && i < len(message) && (message[i] == '_' || message[i]-'0' <= 9 || message[i]|0x20-'a' < 26)
	}
	at := strings.LastIndex(message, from)
	if at < 0 || inName(at-1) || inName(at+len(from)) {
		return message
	}
	return message[:at] + to + message[at+len(from):]
}

// readyReply keeps the client waiting after a failed guard, and has the client goroutine finish.
func (e *routedExecution) readyReply(kind byte, body []byte) {
	if e.failure != nil && kind == wire.ReadyForQuery {
		e.session.Client.Interrupt()
		return
	}
	e.session.Output.Emit(kind, body)
}

// finishRouted settles the routed execution, if any, before another message may
// follow it. Unless the client pipelines, the replies are already in.
func (c *conn) finishRouted() error {
	e := &c.routed
	st := e.statement
	if st == nil {
		return nil
	}
	if _, err := c.Server.Wait(); err != nil {
		return err
	}
	e.statement = nil
	if e.failure == nil {
		st.guardFailures, st.debt = 0, max(0, st.debt-1)
		return nil
	}

	// Nothing of the client's statement has run.
	if e.inBlock {
		c.sendControl(c.names.rollback)
		c.sendControl(c.names.release)
	}
	switch {
	case isInterruption(e.failure.Code()):
		c.failRouted(e.failure)
	case c.Turns.TakeCancel():
		c.dropSpoiltRoutes(st)
		c.failRouted(wire.Cancelled)
	default:
		c.dropSpoiltRoutes(st)
		c.Server.Send(wire.Bind, link.Route{Handler: e.control.Handler, Traced: true, Query: st.client.Query}, e.bind)
		c.Server.Send(wire.Execute, link.Route{Traced: true, Query: st.client.Query}, e.execute)
	}
	c.Server.Send(wire.Sync, link.Route{})
	return nil
}

// isInterruption reports whether an error would have hit the root's statement
// too, while it waited for the same lock: a cancel, a timeout or a deadlock.
func isInterruption(code string) bool {
	return code == "55P03" || strings.HasPrefix(code, "57") || strings.HasPrefix(code, "40")
}

// dropSpoiltRoutes drops the route whose guard failed. ANALYZE of one leaf spoils that
// route alone; a failure further up, or a second in a row, suggests all are spoilt.
func (c *conn) dropSpoiltRoutes(st *statement) {
	if st.guardFailures++; st.guardFailures > 1 || c.routed.guardsLeft > 1 {
		c.dropRoutes(st)
		st.guardFailures = 0
	} else {
		c.dropRoute(st, c.routed.route)
	}
}

// failRouted ends the routed execution with an error that was held back.
func (c *conn) failRouted(report wire.Report) {
	if c.routed.inBlock {
		c.failOnServer(report) // at the client's own level, to release the locks that Postgres would
	} else {
		c.Output.Emit(wire.ErrorResponse, report)
	}
}

// failOnServer makes the server abort and skip to the next Sync, and shows the client report as the cause.
func (c *conn) failOnServer(report wire.Report) {
	substitute := link.HandlerFunc(func(kind byte, _ []byte) {
		if kind == wire.ErrorResponse {
			c.Output.Emit(kind, report)
		}
	})
	// A syntax error waits for no lock. Nor does a Bind of a missing statement, but PgBouncer hangs up on one.
	c.SendQuery(substitute, "pgsluice passes an error on")
}
