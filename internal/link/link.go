// Package link joins one client socket to one server socket, and keeps the
// queue of replies that the server still owes. It knows no SQL.
//
// Two goroutines share a Link. The client goroutine reads the Client, and forwards
// or injects requests through the Server. The server goroutine runs the Relay.
// Methods belong to the client goroutine unless they say otherwise.
//
// Both write through buffers that are flushed just before their goroutine
// would block, so a batch of messages costs one write.
package link

import (
	"bufio"
	"errors"
	"net"
	"time"

	"pgsluice/internal/observe"
	"pgsluice/internal/wire"
)

var (
	// ErrClosed reports that the server's side ended while a reply was awaited.
	ErrClosed = errors.New("the server connection ended")

	// ErrInterrupted reports that a wait for the client was cut short. Nothing was consumed.
	ErrInterrupted = errors.New("interrupted while waiting for the client")
)

// Config holds what a Link is made of. The callbacks run on the server goroutine.
type Config struct {
	Client, Server net.Conn
	Budget         wire.Budget
	Trace          observe.Observer // required
	Tidier         Tidier           // may be nil
	// Blind relays bytes with no queue, as a replication connection needs.
	Blind       bool
	OnParameter func(name, value string)
	OnCommand   func(tag []byte) // for each CommandComplete that is forwarded
	OnIdle      func()           // when nothing is outstanding, outside a transaction
}

// Link is one client connection and its server connection. It joins its parts, and ends them.
type Link struct {
	Client  *Client
	Server  *Server
	Output  *Output
	Relay   *Relay
	Tally   *Tally
	Turns   *Turns
	Tidying *Tidying

	config Config
}

// New returns a Link for two sockets that have just finished logging in.
func New(config Config) *Link {
	clientIO, serverIO := newSocket(config.Client), newSocket(config.Server)
	q, c := &queue{}, &clock{epoch: time.Now()}
	q.init(config.Blind)
	toServer := bufio.NewWriterSize(serverIO, wire.BufferSize)
	l := &Link{
		config: config, Output: newOutput(clientIO, q, c), Tidying: newTidying(q, config.Tidier),
		Tally: &Tally{clock: c, trace: config.Trace}, Turns: &Turns{queue: q, client: config.Client},
	}
	l.Client = &Client{conn: config.Client, socket: clientIO, budget: config.Budget, queue: q, clock: c, tidying: l.Tidying, beforeRead: toServer.Flush}
	l.Client.Reader = wire.NewReader(readFunc(l.Client.readOrSleep), config.Budget)
	l.Server = &Server{conn: config.Server, buffer: toServer, client: l.Client, output: l.Output, queue: q, turns: l.Turns, clock: c, trace: config.Trace}
	l.Relay = &Relay{config: config, socket: serverIO, output: l.Output, queue: q, turns: l.Turns, clock: c, tally: l.Tally, ended: make(chan struct{})}
	l.Relay.server = wire.NewReader(readFunc(l.Relay.read), nil)
	return l
}

// Hangup tells the server that no more requests will come, so that it rolls
// back what is open and closes. Replies that it still sends are relayed.
func (l *Link) Hangup() {
	l.Server.Flush() // the server may already be gone
	l.Client.Close()
	l.Tidying.end()
	if half, ok := l.config.Server.(interface{ CloseWrite() error }); !ok || half.CloseWrite() != nil {
		_ = l.config.Server.Close()
	}
}

// Close closes both sockets, which ends both goroutines. Any goroutine may call it.
func (l *Link) Close() {
	_ = l.config.Client.Close()
	_ = l.config.Server.Close()
}

// Abandon hangs up and waits for the server goroutine to end, after which no Handler runs.
func (l *Link) Abandon() {
	l.Hangup()
	<-l.Relay.ended
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

type writeFunc func([]byte) (int, error)

func (f writeFunc) Write(p []byte) (int, error) { return f(p) }
