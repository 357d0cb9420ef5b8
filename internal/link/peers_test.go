package link

import (
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"pgsluice/internal/observe"
	"pgsluice/internal/wire"
)

// peers is a Link between a scripted server and a client that only listens.
// The test is its client goroutine. Messages are written as their type bytes.
type peers struct {
	*Link
	t          *testing.T
	serverEnd  net.Conn
	toClient   chan byte
	relayError chan error
	seen       recorder
}

// recorder is a Link's observer and callbacks.
type recorder struct {
	mu         sync.Mutex
	executions []observe.Execution
	events     []string
}

func (r *recorder) Busy(observe.Query, time.Time)        {}
func (r *recorder) Failed(observe.Query, int, string)    {}
func (r *recorder) Completed(observe.Query, int, []byte) {}
func (r *recorder) Blind()                               {}
func (r *recorder) Ready(byte, time.Time)                {}

func (r *recorder) Record(e observe.Execution) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.executions = append(r.executions, e)
}

func (r *recorder) note(event string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, event)
}

// hangLimit turns a deadlock into a failure.
const hangLimit = time.Minute

func newPeers(t *testing.T) *peers {
	client, clientEnd := net.Pipe()
	server, serverEnd := net.Pipe()
	p := &peers{t: t, serverEnd: serverEnd, toClient: make(chan byte, 1024), relayError: make(chan error, 1)}
	p.Link = New(Config{
		Client: client, Server: server, Trace: &p.seen,
		OnParameter: func(name, value string) { p.seen.note(name + "=" + value) },
		OnCommand:   func(tag []byte) { p.seen.note(string(tag)) },
		OnIdle:      func() {},
	})
	watchdog := time.AfterFunc(hangLimit, p.Close)
	var running sync.WaitGroup
	running.Go(func() { _, _ = io.Copy(io.Discard, serverEnd) })
	running.Go(func() { p.listen(clientEnd) })
	running.Go(func() {
		p.relayError <- p.Relay.Run()
		p.Close()
	})
	t.Cleanup(func() {
		watchdog.Stop()
		p.Close()
		running.Wait()
	})
	return p
}

func (p *peers) listen(conn net.Conn) {
	defer close(p.toClient)
	for header := make([]byte, wire.HeaderSize); ; {
		if _, err := io.ReadFull(conn, header); err != nil {
			return
		}
		_, _ = io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint32(header[1:]))-4)
		p.toClient <- header[0]
	}
}

func (p *peers) request(kinds string, route Route) {
	for _, kind := range []byte(kinds) {
		p.Server.Send(kind, route)
	}
}

var usualBodies = map[byte][]byte{
	wire.ReadyForQuery:   []byte("I"),
	wire.CommandComplete: []byte("INSERT 0 2\x00"),
	wire.ParameterStatus: []byte("TimeZone\x00UTC\x00"),
	wire.ErrorResponse:   wire.NewReport("ERROR", "22012", "division by zero"),
}

func (p *peers) reply(kinds string) {
	for _, kind := range []byte(kinds) {
		p.replyWith(kind, usualBodies[kind])
	}
}

// replyWith returns once the Link has dealt with the message, or has ended.
func (p *peers) replyWith(kind byte, body []byte) {
	_, _ = p.serverEnd.Write(append(wire.AppendHeader(nil, kind, len(body)), body...))
	_, _ = p.serverEnd.Write(nil) // a pipe holds even this until the next read
}

// wantClient checks all that the client has been sent since the last call.
func (p *peers) wantClient(want string) {
	p.t.Helper()
	const marker = '.'
	p.Output.Emit(marker, nil)
	_ = p.Output.Flush() // if the Link has ended, so does toClient
	var got []byte
	for kind := range p.toClient {
		if kind == marker {
			break
		}
		got = append(got, kind)
	}
	if string(got) != want {
		p.t.Errorf("the client got %q, want %q", got, want)
	}
}

func (p *peers) wantState(want State) {
	p.t.Helper()
	if got := p.Server.State(); got != want {
		p.t.Fatalf("the state is %+v, want %+v", got, want)
	}
}

// transcript is a Handler and a Watcher.
type transcript struct {
	replies  string
	outcomes []Outcome
}

func (tr *transcript) Reply(kind byte, _ []byte) { tr.replies += string(kind) }
func (tr *transcript) Done(outcome Outcome)      { tr.outcomes = append(tr.outcomes, outcome) }
