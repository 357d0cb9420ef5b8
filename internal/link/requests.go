package link

import (
	"encoding/binary"
	"io"
	"time"

	"pgsluice/internal/observe"
	"pgsluice/internal/wire"
)

// Handler takes a request's replies in place of the client: notices and errors
// too, but never a FATAL, a ParameterStatus or a notification. It runs on the
// server goroutine, and body lives only during the call. It is not called for
// a request that the server skips after an error.
type Handler interface {
	Reply(kind byte, body []byte)
}

// HandlerFunc adapts a function to Handler.
type HandlerFunc func(kind byte, body []byte)

// Reply calls f.
func (f HandlerFunc) Reply(kind byte, body []byte) { f(kind, body) }

// Watcher learns how a request ended, on either goroutine. It must not call the Link.
type Watcher interface {
	Done(Outcome)
}

// Meter is a Watcher that learns more, on the server goroutine, before Done.
type Meter interface {
	Watcher
	Completed(tag []byte) // for each statement of the request
	// Took is the time that the server took. Of requests answered together, the first Meter is given all of it.
	Took(time.Duration)
}

// Outcome is how a request ended.
type Outcome struct {
	Rows     int64
	SQLState string // "" unless the request failed
	Skipped  bool   // the server ignored it after an earlier error
}

// Route says what happens to a request's replies. The zero Route forwards them.
type Route struct {
	Handler Handler
	// RelayRows streams rows and notices to the client, past the Handler.
	RelayRows bool
	Watcher   Watcher
	// Traced counts the request's time towards Query. A traced Query or
	// Execute, or a traced request that fails, completes one execution.
	Traced bool
	Query  observe.Query
}

// Forward streams the client's next message, whose header is h, to the server.
func (l *Link) Forward(h wire.Header, route Route) error {
	if l.refuses(h.Type, true) {
		return ErrCheckOwed
	}
	l.fenceFor(h.Type, route)
	l.expect(h.Type, route)
	if l.screen != nil {
		return l.streamScreened(h)
	}
	return l.Client.Stream(h.Size, l.toServer)
}

// ForwardCopyData forwards a CopyData message and shows its body to tap.
func (l *Link) ForwardCopyData(h wire.Header, tap func([]byte)) error {
	l.expect(h.Type, Route{})
	if err := l.Client.Stream(wire.HeaderSize, l.toServer); err != nil {
		return err
	}
	return l.Client.Stream(h.Size-wire.HeaderSize, writeFunc(func(p []byte) (int, error) {
		tap(p)
		return l.toServer.Write(p)
	}))
}

// Skip consumes the client's next message without forwarding it.
func (l *Link) Skip(h wire.Header) error { return l.Client.Stream(h.Size, io.Discard) }

// Send queues a message of the proxy's own, whose body is the parts joined. A
// write error is not lost: the next Wait or read from the client reports it.
func (l *Link) Send(kind byte, route Route, parts ...[]byte) {
	if l.refuses(kind, false) {
		return
	}
	if closesPortal := kind == wire.Close && len(parts) > 0 && parts[0][0] == 'P'; !closesPortal {
		l.fenceFor(kind, route)
	}
	l.expect(kind, route)
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	_, _ = l.toServer.Write(wire.AppendHeader(l.toServer.AvailableBuffer(), kind, size))
	for _, part := range parts {
		_, _ = l.toServer.Write(part)
	}
}

// SendParse queues a Parse of the sql parts joined; types has four bytes per parameter.
func (l *Link) SendParse(route Route, name string, types []byte, sql ...[]byte) {
	parts := append([][]byte{l.strings(name)}, sql...)
	count := binary.BigEndian.AppendUint16([]byte{0}, uint16(len(types)/4))
	l.Send(wire.Parse, route, append(parts, count, types)...)
}

// NoArguments is the arguments of a Bind with no parameters.
var NoArguments = []byte{0, 0, 0, 0}

// SendBind queues a Bind. The arguments and resultFormats are as in wire.BindView.
func (l *Link) SendBind(route Route, portal, statement string, arguments, resultFormats []byte) {
	names := len(l.strings(portal, statement))
	l.scratch = binary.BigEndian.AppendUint16(l.scratch, uint16(len(resultFormats)/2))
	l.Send(wire.Bind, route, l.scratch[:names], arguments, l.scratch[names:], resultFormats)
}

// SendExecute queues an Execute with no row limit.
func (l *Link) SendExecute(route Route, portal string) {
	l.Send(wire.Execute, route, l.strings(portal), NoArguments)
}

// SendDescribe queues a Describe of a statement ('S') or a portal ('P').
func (l *Link) SendDescribe(route Route, what byte, name string) {
	l.sendNamed(wire.Describe, route, what, name)
}

// SendClose queues a Close of a statement ('S') or a portal ('P').
func (l *Link) SendClose(route Route, what byte, name string) {
	if !l.queue.state().Blind { // or its reply would reach the client
		l.sendNamed(wire.Close, route, what, name)
	}
}

func (l *Link) sendNamed(kind byte, route Route, what byte, name string) {
	l.scratch = append(append(append(l.scratch[:0], what), name...), 0)
	l.Send(kind, route, l.scratch)
}

func (l *Link) strings(values ...string) []byte {
	l.scratch = l.scratch[:0]
	for _, value := range values {
		l.scratch = append(append(l.scratch, value...), 0)
	}
	return l.scratch
}

// Wait returns once the server has answered or skipped every request, or wants
// COPY data. All that Handlers did before then is visible to the caller.
func (l *Link) Wait() (State, error) {
	if l.refused {
		return State{}, ErrCheckOwed
	}
	if l.bareParse && l.queue.busy() {
		// A pooler may keep its own answer to a Parse until the server next speaks.
		l.SendClose(Route{Handler: HandlerFunc(func(byte, []byte) {})}, 'P', fencePortal)
		l.bareParse = false
	}
	if l.unflushed && l.queue.busy() {
		l.Send(wire.Flush, Route{})
	}
	if err := l.toServer.Flush(); err != nil {
		return State{}, err
	}
	if err := l.queue.wait(); err != nil {
		return State{}, err
	}
	l.awaitDelivery()
	return l.State(), nil
}

// State is what is known of the server's side of the connection.
type State struct {
	Status   byte // 'I', 'T' or 'E', from the last ReadyForQuery
	InBlock  bool // a transaction block is certainly open, also between a BEGIN and its Sync
	Busy     bool // replies are outstanding, so the rest may be out of date
	Aborted  bool // the transaction block has failed
	Skipping bool // the server ignores everything up to a Sync
	CopyIn   bool // the server wants COPY data
	Blind    bool // replies can no longer be matched to requests
	Unsynced bool // extended-protocol requests were sent since the last Sync
	Bound    bool // a Bind or an Execute was among them
	Executed bool // an Execute was

	// BlockInDoubt follows a block's last tag until the next ReadyForQuery: ROLLBACK TO and AND CHAIN have the same.
	BlockInDoubt bool
}

// Usable reports whether a request of the proxy's own would be run.
func (s State) Usable() bool { return !s.Aborted && !s.Skipping && !s.CopyIn && !s.Blind }

// Idle reports whether the connection is outside any transaction, with nothing in progress.
func (s State) Idle() bool { return s.Status == 'I' && !s.Busy && !s.Unsynced }

// State returns the current State without waiting.
func (l *Link) State() State {
	s := l.queue.state()
	s.Unsynced, s.Bound, s.Executed = l.unsynced, l.bound || l.executed, l.executed
	return s
}

// AwaitsReady reports whether a ReadyForQuery is outstanding.
func (l *Link) AwaitsReady() bool { return l.queue.awaitsReady() }

// expect notes a message that is about to be written to the server.
func (l *Link) expect(kind byte, route Route) {
	l.last = lastSent{kind, route.Handler != nil || l.last.own && (kind == wire.Flush || kind == wire.CopyData || kind == wire.CopyDone)}
	if kind != wire.Close && kind != wire.Flush {
		l.bareParse = kind == wire.Parse
	}
	switch kind {
	case wire.Query, wire.FunctionCall, wire.Sync:
		l.unflushed, l.unsynced, l.bound, l.executed = false, false, false, false
	case wire.Parse, wire.Bind, wire.Describe, wire.Close, wire.Execute:
		l.unflushed, l.unsynced = true, true
		l.bound, l.executed = l.bound || kind == wire.Bind, l.executed || kind == wire.Execute
	case wire.CopyDone, wire.CopyFail:
		l.unflushed = l.unsynced // a Flush sent during COPY was ignored
		kind = wire.CopyDone
	case wire.CopyData:
		l.sentData = true
		return
	case wire.Flush:
		l.unflushed = false
		return
	default:
		return
	}
	r := request{origin: origin{kind, route.Handler != nil, l.turns.current}, Route: route, afterData: l.sentData}
	if kind == wire.Query || kind == wire.Execute {
		l.sentData = false
	}
	if route.Traced {
		r.began, r.arrived, r.queued = l.began, l.arrived, l.now()
		if l.workedAhead {
			r.queued = r.arrived
		}
	}
	if !l.queue.push(&r) {
		l.Send(wire.Flush, Route{})
		_ = l.toServer.Flush() // if it failed, the queue is about to close
		l.queue.pushWhenRoom(&r)
		l.unflushed = true
	}
	if route.Traced { // after the push: see finish
		l.config.Trace.Busy(route.Query, l.epoch.Add(r.began))
	}
}
