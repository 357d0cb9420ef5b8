package upsert

import (
	"bytes"
	"strings"

	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/wire"
)

// flight is the one routed execution whose outcome is not yet dealt with. The
// client goroutine fills it in before sending. Its handlers then own it, on the
// server goroutine, until land has waited for them.
type flight struct {
	session *session.Session
	// Made once, since a method value allocates.
	control, guard, result, ready link.Route

	statement     *statement // nil when nothing is in flight
	route         *route
	rootName      string
	inBlock       bool
	bind, execute []byte // the bodies of the client's messages

	guardsLeft int         // guarded Binds not yet answered
	failure    wire.Report // of one of them
}

func (f *flight) init(s *session.Session) {
	f.session = s
	f.control.Handler = link.HandlerFunc(f.controlReply)
	f.guard.Handler = link.HandlerFunc(f.guardReply)
	f.result.Handler = link.HandlerFunc(f.resultReply)
	f.ready.Handler = link.HandlerFunc(f.readyReply)
}

// launch sends an execution to its leaf, in one write, and does not wait:
//
//	Bind, Describe   the client's own: they lock the root, check the statement and
//	                 its parameters, and describe the result as the root's
//	SAVEPOINT        inside BEGIN, so that a failed guard can be undone
//	Bind ...         each level in between, top down, for its lock
//	Bind             the leaf's statement, which takes over the unnamed portal
//	RELEASE          before anything is written, so no subtransaction id is used
//	Execute, Sync    the client's own
func (c *conn) launch(st *statement, r *route, x *execution) error {
	f := &c.flight
	f.statement, f.route, f.rootName, f.inBlock = st, r, st.tree.Root.Name, x.inBlock
	f.bind, f.execute = append(f.bind[:0], x.bindBody...), append(f.execute[:0], x.executeBody...)
	f.guardsLeft, f.failure = 0, nil
	for level := r; level != nil; level = level.up {
		level.used = true
		f.guardsLeft++
	}
	c.TakeCancel() // one from before this statement is not meant for it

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
	c.sendLocks(r.up)
	// The view points into the client's buffer, which stays put while we only consume.
	c.SendBind(f.guard, "", r.name, x.view.Arguments, x.view.ResultFormats)
	if x.inBlock {
		c.SendBind(f.control, c.names.release, c.names.release, link.NoArguments, nil)
		c.SendExecute(f.control, c.names.release)
		c.SendClose(f.control, 'P', c.names.release)
	}
	result := link.Route{Handler: f.result.Handler, RelayRows: true, Traced: true, Query: st.client.Query}
	if err := c.Forward(x.execute, result); err != nil {
		return err
	}
	return c.Forward(x.sync, f.ready)
}

func (c *conn) sendLocks(level *route) {
	if level != nil {
		c.sendLocks(level.up)
		c.SendBind(c.flight.guard, "", level.name, link.NoArguments, nil)
	}
}

func (c *conn) sendControl(name string) {
	c.SendBind(c.flight.control, "", name, link.NoArguments, nil)
	c.SendExecute(c.flight.control, "")
}

// controlReply lets only an error through, which fails the client's statement.
func (f *flight) controlReply(kind byte, body []byte) {
	if kind == wire.ErrorResponse {
		f.session.Emit(kind, body)
	}
}

func (f *flight) guardReply(kind byte, body []byte) {
	switch kind {
	case wire.BindComplete:
		f.guardsLeft--
	case wire.ErrorResponse:
		f.failure = bytes.Clone(body)
		if code := f.failure.Code(); isInterruption(code) {
			f.session.FailExecution(code)
		} else {
			f.session.HoldExecution()
		}
	}
}

// resultReply relays the end of the Execute. Root and leaf have the same grants,
// but a role that lacks them would be told so about the leaf.
func (f *flight) resultReply(kind byte, body []byte) {
	if report := wire.Report(body); kind == wire.ErrorResponse &&
		report.Field(wire.FieldRoutine) == "aclcheck_error" && report.Field(wire.FieldWhere) == "" {
		body = report.With(wire.FieldMessage, renameTable(report.Field(wire.FieldMessage), f.route.node.Name, f.rootName))
	}
	f.session.Emit(kind, body)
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

// readyReply keeps the client waiting after a failed guard, and has the client goroutine land.
func (f *flight) readyReply(kind byte, body []byte) {
	if f.failure != nil && kind == wire.ReadyForQuery {
		f.session.Interrupt()
		return
	}
	f.session.Emit(kind, body)
}

// land finishes the execution in flight, if any, before another message may
// follow it. Unless the client pipelines, the replies are already in.
func (c *conn) land() error {
	f := &c.flight
	st := f.statement
	if st == nil {
		return nil
	}
	if _, err := c.Wait(); err != nil {
		return err
	}
	f.statement = nil
	if f.failure == nil {
		st.trips, st.debt = 0, max(0, st.debt-1)
		return nil
	}

	// Nothing of the client's statement has run.
	if f.inBlock {
		c.sendControl(c.names.rollback)
		c.sendControl(c.names.release)
	}
	switch {
	case isInterruption(f.failure.Code()):
		c.abort(f.failure)
	case c.TakeCancel():
		c.tripped(st)
		c.abort(session.Cancelled)
	default:
		c.tripped(st)
		c.Send(wire.Bind, link.Route{Handler: f.control.Handler, Traced: true, Query: st.client.Query}, f.bind)
		c.Send(wire.Execute, link.Route{Traced: true, Query: st.client.Query}, f.execute)
	}
	c.Send(wire.Sync, link.Route{})
	return nil
}

// isInterruption reports whether an error would have hit the root's statement
// too, while it waited for the same lock: a cancel, a timeout or a deadlock.
func isInterruption(code string) bool {
	return code == "55P03" || strings.HasPrefix(code, "57") || strings.HasPrefix(code, "40")
}

// tripped drops the route whose guard failed. ANALYZE of one leaf spoils that
// route alone; a failure further up, or a second in a row, suggests all are spoilt.
func (c *conn) tripped(st *statement) {
	if st.trips++; st.trips > 1 || c.flight.guardsLeft > 1 {
		c.dropRoutes(st)
		st.trips = 0
	} else {
		c.dropRoute(st, c.flight.route)
	}
}

// abort ends the execution in flight with an error that was held back.
func (c *conn) abort(report wire.Report) {
	if c.flight.inBlock {
		c.fail(report) // at the client's own level, to release the locks that Postgres would
	} else {
		c.Emit(wire.ErrorResponse, report)
	}
}

// fail makes the server abort and skip to the next Sync, and shows the client report as the cause.
func (c *conn) fail(report wire.Report) {
	substitute := link.HandlerFunc(func(kind byte, _ []byte) {
		if kind == wire.ErrorResponse {
			c.Emit(kind, report)
		}
	})
	c.SendBind(link.Route{Handler: substitute}, "", c.names.missing, link.NoArguments, nil)
}
