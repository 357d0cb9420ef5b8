package link

import (
	"bufio"
	"encoding/binary"
	"net"

	"pgsluice/internal/observe"
	"pgsluice/internal/wire"
)

// Server sends requests to the server, and waits for it to answer them.
type Server struct {
	conn   net.Conn
	client *Client // whose messages it forwards
	output *Output
	queue  *queue
	turns  *Turns
	clock  *clock
	trace  observe.Observer

	buffer  *bufio.Writer
	scratch []byte
	sent    sent

	veto    func(kind byte) bool // see SetVeto
	screen  func([]byte) bool    // see Screen
	refused bool                 // one of those has objected
}

// Forward streams the client's next message, whose header is h, to the server.
func (s *Server) Forward(h wire.Header, route Route) error {
	if s.refuses(h.Type, true) {
		return ErrCheckOwed
	}
	s.fenceFor(h.Type, route)
	s.expect(h.Type, route)
	if s.screen != nil {
		return s.streamScreened(h)
	}
	return s.client.Stream(h.Size, s.buffer)
}

// ForwardCopyData forwards a CopyData message and shows its body to tap.
func (s *Server) ForwardCopyData(h wire.Header, tap func([]byte)) error {
	s.expect(h.Type, Route{})
	if err := s.client.Stream(wire.HeaderSize, s.buffer); err != nil {
		return err
	}
	return s.client.Stream(h.Size-wire.HeaderSize, writeFunc(func(p []byte) (int, error) {
		tap(p)
		return s.buffer.Write(p)
	}))
}

// Send queues a message of the proxy's own, whose body is the parts joined. A
// write error is not lost: the next Wait or read from the client reports it.
func (s *Server) Send(kind byte, route Route, parts ...[]byte) {
	if s.refuses(kind, false) {
		return
	}
	if closesPortal := kind == wire.Close && len(parts) > 0 && parts[0][0] == 'P'; !closesPortal {
		s.fenceFor(kind, route)
	}
	s.expect(kind, route)
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	_, _ = s.buffer.Write(wire.AppendHeader(s.buffer.AvailableBuffer(), kind, size))
	for _, part := range parts {
		_, _ = s.buffer.Write(part)
	}
}

// SendParse queues a Parse of the sql parts joined; types has four bytes per parameter.
func (s *Server) SendParse(route Route, name string, types []byte, sql ...[]byte) {
	parts := append([][]byte{s.strings(name)}, sql...)
	count := binary.BigEndian.AppendUint16([]byte{0}, uint16(len(types)/4))
	s.Send(wire.Parse, route, append(parts, count, types)...)
}

// NoArguments is the arguments of a Bind with no parameters.
var NoArguments = []byte{0, 0, 0, 0}

// SendBind queues a Bind. The arguments and resultFormats are as in wire.BindView.
func (s *Server) SendBind(route Route, portal, statement string, arguments, resultFormats []byte) {
	names := len(s.strings(portal, statement))
	s.scratch = binary.BigEndian.AppendUint16(s.scratch, uint16(len(resultFormats)/2))
	s.Send(wire.Bind, route, s.scratch[:names], arguments, s.scratch[names:], resultFormats)
}

// SendExecute queues an Execute with no row limit.
func (s *Server) SendExecute(route Route, portal string) {
	s.Send(wire.Execute, route, s.strings(portal), NoArguments)
}

// SendDescribe queues a Describe of a statement ('S') or a portal ('P').
func (s *Server) SendDescribe(route Route, what byte, name string) {
	s.sendNamed(wire.Describe, route, what, name)
}

// SendClose queues a Close of a statement ('S') or a portal ('P').
func (s *Server) SendClose(route Route, what byte, name string) {
	if !s.queue.state().Blind { // or its reply would reach the client
		s.sendNamed(wire.Close, route, what, name)
	}
}

// Discard is SendClose for a caller that does not wait. A Close cannot fail, so an
// error in its place is a timeout that began at a Parse of the client's, and goes to the client.
func (s *Server) Discard(what byte, name string) { s.SendClose(s.ErrorsOnly(), what, name) }

// ErrorsOnly is the Route of a request of which the client is to see nothing but an error.
func (s *Server) ErrorsOnly() Route { return s.errorsTo(nil) }

func (s *Server) sendNamed(kind byte, route Route, what byte, name string) {
	s.scratch = append(append(append(s.scratch[:0], what), name...), 0)
	s.Send(kind, route, s.scratch)
}

func (s *Server) strings(values ...string) []byte {
	s.scratch = s.scratch[:0]
	for _, value := range values {
		s.scratch = append(append(s.scratch, value...), 0)
	}
	return s.scratch
}

// Flush lets the server start on what is queued. A write error comes up at the next Wait.
func (s *Server) Flush() { _ = s.buffer.Flush() }

// Wait returns once the server has answered or skipped every request, or wants
// COPY data. All that Handlers did before then is visible to the caller.
func (s *Server) Wait() (State, error) {
	if s.refused {
		return State{}, ErrCheckOwed
	}
	if s.sent.preparing && s.queue.busy() {
		// A pooler may keep its own answer to a Parse until the server next speaks. A timeout may be due, and a Flush has no reply to bring it.
		s.SendClose(s.errorsTo(s.sent.preparer), 'P', fencePortal)
		s.sent.preparing = false
	}
	if s.sent.unflushed && s.queue.busy() {
		s.Send(wire.Flush, Route{})
	}
	if err := s.buffer.Flush(); err != nil {
		return State{}, err
	}
	if err := s.queue.wait(); err != nil {
		return State{}, err
	}
	s.turns.awaitDelivery()
	return s.State(), nil
}

// State returns the current State without waiting.
func (s *Server) State() State {
	state := s.queue.state()
	state.Executed = state.Unsynced || s.sent.executed
	state.Unsynced, state.Bound = state.Unsynced || s.sent.unsynced, state.Executed || s.sent.bound
	return state
}

// AwaitsReady reports whether a ReadyForQuery is outstanding.
func (s *Server) AwaitsReady() bool { return s.queue.awaitsReady() }

// expect notes a message that is about to be written to the server.
func (s *Server) expect(kind byte, route Route) {
	afterExecute := s.sent.executed
	if !s.sent.note(kind, route.Handler) {
		return
	}
	if kind == wire.CopyFail {
		kind = wire.CopyDone
	}
	r := request{origin: origin{kind, route.Handler != nil && !route.RelayRows, s.turns.current}, Route: route, afterData: s.sent.data, afterExecute: afterExecute}
	if kind == wire.Query || kind == wire.Execute {
		s.sent.data = false
	}
	if route.Traced {
		s.client.stamp(&r)
	}
	if !s.queue.push(&r) {
		s.Send(wire.Flush, Route{})
		_ = s.buffer.Flush() // if it failed, the queue is about to close
		s.queue.pushWhenRoom(&r)
		s.sent.unflushed = true
	}
	if route.Traced { // after the push: see finish
		s.trace.Busy(route.Query, s.clock.epoch.Add(r.began))
	}
}

// privatePortal runs statements of the proxy's own. The unnamed portal is the client's.
const privatePortal = "pgsluice_query"

// SendPrepare queues the creation of a private statement. It closes the name
// first, since an error may have made the server skip the last Close.
func (s *Server) SendPrepare(handler Handler, name, sql string, types []byte) {
	route := Route{Handler: handler}
	s.SendClose(route, 'S', name)
	s.SendParse(route, name, types, []byte(sql))
}

// SendRun queues one execution of a private statement, in a private portal.
func (s *Server) SendRun(handler Handler, name string, arguments, resultFormats []byte) {
	route := Route{Handler: handler}
	s.SendClose(route, 'P', privatePortal)
	s.SendBind(route, privatePortal, name, arguments, resultFormats)
	s.SendExecute(route, privatePortal)
	s.SendClose(route, 'P', privatePortal)
}
