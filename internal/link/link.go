// Package link joins one client socket to one server socket, and keeps the
// queue of replies that the server still owes. It knows no SQL.
//
// Two goroutines share a Link. The client goroutine reads the client, forwards
// or injects requests, and waits. The server goroutine runs Relay: it matches
// each reply to the oldest request, then forwards it or gives it to that
// request's Handler. Methods belong to the client goroutine unless they say otherwise.
//
// Both write through buffers that are flushed just before their goroutine
// would block, so a batch of messages costs one write.
package link

import (
	"bufio"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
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
	// Blind relays bytes with no queue, as a replication connection needs.
	Blind       bool
	OnParameter func(name, value string)
	OnCommand   func(tag []byte) // for each CommandComplete that is forwarded
	OnIdle      func()           // when nothing is outstanding, outside a transaction
}

// Link is one client connection and its server connection.
type Link struct {
	// Client is the stream of the client's messages.
	Client *wire.Reader

	config             Config
	clientIO, serverIO io.ReadWriter
	epoch              time.Time // every time.Duration used as a moment counts from here

	// Owned by the client goroutine.
	clientSide
	turns
	toServer *bufio.Writer
	scratch  []byte
	tidying  tidying

	// Owned by the server goroutine.
	server *wire.Reader
	tally  tally

	clientMu sync.Mutex // guards toClient, so that messages never interleave
	toClient *bufio.Writer

	queue              queue
	relayed            chan struct{} // closed when Relay returns
	interrupted        atomic.Bool
	beforeNotification atomic.Pointer[func()]
	mustHaveFailed     atomic.Bool  // see ExpectFailedTransaction
	clientWait         atomic.Int64 // time spent on the client since the last reply
	copyStart          atomic.Int64 // when the server asked for COPY data, or 0
}

// New returns a Link for two sockets that have just finished logging in.
func New(config Config) *Link {
	l := &Link{config: config, epoch: time.Now(), relayed: make(chan struct{})}
	l.clientIO, l.serverIO = newSocket(config.Client), newSocket(config.Server)
	l.Client = wire.NewReader(readFunc(l.readOrSleep), config.Budget)
	l.server = wire.NewReader(readFunc(l.readServer), nil)
	l.toServer = bufio.NewWriterSize(l.serverIO, wire.BufferSize)
	l.toClient = bufio.NewWriterSize(writeFunc(l.writeClient), wire.BufferSize)
	l.queue.init(config.Blind)
	l.turns.queue, l.turns.client = &l.queue, func() bool { return askSocket(config.Client, hasInput) }
	l.tidying.awake.Lock()
	return l
}

// Emit queues one message for the client. Either goroutine may call it. A
// write error is not lost: the next flush reports it.
func (l *Link) Emit(kind byte, body []byte) {
	l.clientMu.Lock()
	defer l.clientMu.Unlock()
	_, _ = l.toClient.Write(wire.AppendHeader(l.toClient.AvailableBuffer(), kind, len(body)))
	_, _ = l.toClient.Write(body)
}

// EmitFrom queues whole messages for the client.
func (l *Link) EmitFrom(messages io.Reader) error {
	l.clientMu.Lock()
	defer l.clientMu.Unlock()
	_, err := l.toClient.ReadFrom(messages)
	return err
}

// FlushClient sends what was emitted. The client goroutine must call it after
// emitting, unless it knows that a reply is about to be relayed.
func (l *Link) FlushClient() error {
	l.clientMu.Lock()
	defer l.clientMu.Unlock()
	return l.toClient.Flush()
}

// FlushServer lets the server start on what is queued. A write error comes up at the next Wait.
func (l *Link) FlushServer() { _ = l.toServer.Flush() }

// Hangup tells the server that no more requests will come, so that it rolls
// back what is open and closes. Replies that it still sends are relayed.
func (l *Link) Hangup() {
	_ = l.toServer.Flush() // the server may already be gone
	l.Client.Close()
	l.tidying.end()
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
	<-l.relayed
}

func (l *Link) now() time.Duration { return time.Since(l.epoch) }

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

type writeFunc func([]byte) (int, error)

func (f writeFunc) Write(p []byte) (int, error) { return f(p) }
