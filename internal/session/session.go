// Package session serves one logged-in connection. It forwards the client's
// messages, remembers its prepared statements and settings, and offers each
// message to the accelerators first.
package session

import (
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"sync/atomic"
	"syscall"

	"pgsluice/internal/keyset"
	"pgsluice/internal/link"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
)

// Config describes a connection whose first ReadyForQuery has been relayed.
type Config struct {
	Client, Server net.Conn
	User, Database string
	Replication    bool
	PID            uint32            // from BackendKeyData; a pooler makes one up
	Parameters     map[string]string // the ParameterStatus values so far
	InspectLimit   int               // larger messages are streamed through unread
	Budget         *keyset.Budget
	Trace          *telemetry.Conn
}

// Interceptor may take over the client's next message, whose header is h. If
// it reports handled, it has consumed that message and perhaps later ones.
// An error ends the connection.
type Interceptor interface {
	Intercept(h wire.Header) (handled bool, err error)
}

// Waker is an Interceptor that wants to run after Interrupt, even while the client is silent.
type Waker interface {
	Wake() error
}

// Releaser is an Interceptor that holds memory or files until both goroutines have ended.
type Releaser interface {
	Release()
}

// Session is one connection. Its methods belong to the goroutine that calls
// Run, except Turns.Cancel, Drain and Close.
type Session struct {
	*link.Link
	Config Config

	statements statements
	followed   *Fate
	syncs      int // of the client's, forwarded so far
	settings   atomic.Pointer[Settings]
	parameters atomic.Pointer[map[string]string]
	onCommand  []func(tag []byte)
	draining   atomic.Bool
	wakeIdle   atomic.Bool

	query      telemetry.Query // of the message being dispatched, if identified
	identified bool

	finish       func() error
	watcher      func(wire.Header) (handled bool, err error)
	interceptors []Interceptor
}

// New returns a Session that is ready to Run.
func New(config Config) *Session {
	s := &Session{Config: config, finish: func() error { return nil }}
	s.statements.init(config.Budget)
	s.settings.Store(&Settings{})
	s.parameters.Store(&map[string]string{})
	for name, value := range config.Parameters {
		s.setParameter(name, value)
	}
	s.Link = link.New(link.Config{
		Client: config.Client, Server: config.Server, Budget: config.Budget, Trace: config.Trace,
		Tidier: &s.statements, Blind: config.Replication, OnParameter: s.setParameter, OnCommand: s.commandDone,
		OnIdle: func() {
			if s.wakeIdle.Load() && s.wakeIdle.Swap(false) || s.draining.Load() {
				s.Client.Interrupt()
			}
		},
	})
	return s
}

// Run relays until the connection ends, and closes both sockets. An ordinary
// disconnection is no error. The goroutines end in one of these ways:
//
//   - The client leaves, misbehaves or is drained, or an interceptor fails: the
//     server is hung up on, rolls back and closes, and that ends the relay.
//   - The server closes or a write to the client fails: the relay closes both
//     sockets and wakes any wait, and that ends the loop here.
//   - Close ends both.
func (s *Session) Run(interceptors ...Interceptor) error {
	s.interceptors = interceptors
	relayed := make(chan error, 1)
	go func() {
		err := contain(s.Relay.Run)
		s.Close()
		relayed <- err
	}()
	err := contain(s.serve)
	if errors.Is(err, wire.ErrLength) {
		s.Output.Fatal("08P01", "pgsluice: "+err.Error())
	}
	s.Hangup()
	err = errors.Join(unlessDisconnection(err), unlessDisconnection(<-relayed))
	for _, interceptor := range interceptors {
		if closer, ok := interceptor.(Releaser); ok {
			closer.Release()
		}
	}
	return err
}

func (s *Session) serve() error {
	for {
		h, err := s.Client.Next()
		if errors.Is(err, link.ErrInterrupted) {
			h, err = wire.Header{}, s.takeTurn(wire.Header{})
		}
		if err != nil {
			return err
		}
		if s.draining.Load() && s.Server.State().Idle() {
			s.Output.Fatal("57P01", "terminating connection because pgsluice is shutting down")
			s.Server.Send(wire.Terminate, link.Route{})
			return nil
		}
		if h.Size > 0 {
			if err := s.takeTurn(h); err != nil {
				return err
			}
		}
	}
}

// takeTurn handles a message of the client's, or with the zero Header runs the Wakers.
func (s *Session) takeTurn(h wire.Header) error {
	if err := s.finish(); err != nil {
		return err
	}
	s.Turns.Begin(h.Type)
	defer s.Turns.End()
	if h.Size == 0 {
		return wake(s.interceptors)
	}
	return s.dispatch(h)
}

// FinishWith names, before Run, a function that completes the last turn's work ahead of each next message or Interrupt.
func (s *Session) FinishWith(finish func() error) { s.finish = finish }

// Watch registers, before Run, an Intercept that comes ahead of all Interceptors.
func (s *Session) Watch(watcher func(wire.Header) (handled bool, err error)) {
	s.watcher = watcher
}

// Dispatch handles a message as if it were the client's next.
func (s *Session) Dispatch(message []byte) error { return s.Client.Interpose(message, s.dispatch) }

func (s *Session) dispatch(h wire.Header) error {
	s.identified = false
	if s.watcher != nil {
		if handled, err := s.watcher(h); handled || err != nil {
			return err
		}
	}
	for _, interceptor := range s.interceptors {
		if handled, err := interceptor.Intercept(h); handled || err != nil {
			return err
		}
	}
	return s.Pass(h, nil)
}

func wake(interceptors []Interceptor) error {
	for _, interceptor := range interceptors {
		if waker, ok := interceptor.(Waker); ok {
			if err := waker.Wake(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Drain ends the connection once it is idle outside a transaction.
func (s *Session) Drain() {
	s.draining.Store(true)
	s.Client.Interrupt()
}

// WakeWhenIdle runs the Wakers when the connection next comes to be idle outside a transaction. Either goroutine may call it.
func (s *Session) WakeWhenIdle() { s.wakeIdle.Store(true) }

// OnCommand registers f, before Run, for the tag of each command that the
// client completes. It runs on the server goroutine.
func (s *Session) OnCommand(f func(tag []byte)) { s.onCommand = append(s.onCommand, f) }

func (s *Session) commandDone(tag []byte) {
	s.Config.Trace.Command(tag)
	if string(tag) == "PREPARE" {
		s.statements.redefinitions.Add(1)
	}
	for _, f := range s.onCommand {
		f(tag)
	}
}

// contain turns a panic into an error, so that it ends one connection only.
func contain(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return f()
}

func unlessDisconnection(err error) error {
	for _, ordinary := range []error{
		io.EOF, io.ErrUnexpectedEOF, net.ErrClosed, link.ErrClosed, syscall.EPIPE, syscall.ECONNRESET,
	} {
		if errors.Is(err, ordinary) {
			return nil
		}
	}
	return err
}
