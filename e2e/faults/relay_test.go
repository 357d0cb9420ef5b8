package faults

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// relay sits between the proxy and the server, where it can stop a load at any step.
type relay struct {
	addr string
	open atomic.Int64 // connections that the far side has not closed
	trap atomic.Pointer[trap]
	// cancels is locked to hold back cancel requests, which are counted as they come.
	cancels     sync.RWMutex
	cancelsSeen atomic.Int64
	// doomed is the text of a statement. The next Parse of it becomes one of a statement that is cancelled.
	doomed atomic.Pointer[string]

	mu   sync.Mutex
	seen []string // the latest messages: > and a type to the server, < to the proxy, | where one was held
}

// trap holds back one message. A step is a message that makes the server act, or a ReadyForQuery
// on its way back.
type trap struct {
	stepsLeft atomic.Int64
	text      []byte        // if set, a step is instead a message that holds it
	sprung    chan struct{} // closed when the message is held
	released  chan struct{} // closed to let it go
	cut       func()        // closes both of the held connection's sockets; set before sprung closes
}

const (
	stepsToServer = "QESdc" // Query, Execute, Sync, CopyData, CopyDone
	stepsToProxy  = "Z"
)

func startRelay(t *testing.T, upstream string) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &relay{addr: listener.Addr().String()}
	t.Cleanup(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if _ = listener.Close(); t.Failed() {
			t.Log("the relay last saw", strings.Join(r.seen, " "))
		}
	})
	go func() {
		for {
			proxy, err := listener.Accept()
			if err != nil {
				return
			}
			r.open.Add(1)
			go r.serve(proxy, upstream)
		}
	}()
	return r
}

func (r *relay) note(event string) {
	const kept = 120
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen = append(r.seen[max(0, len(r.seen)-kept):], event)
}

// holdAt sets a trap for the given step, counting from 1.
func (r *relay) holdAt(step int) *trap { return r.holdAtText(step, nil) }

func (r *relay) holdAtText(step int, text []byte) *trap {
	t := &trap{text: text, sprung: make(chan struct{}), released: make(chan struct{})}
	t.stepsLeft.Store(int64(step))
	r.trap.Store(t)
	return t
}

func (r *relay) release() { close(r.trap.Swap(nil).released) }

func (r *relay) serve(proxy net.Conn, upstream string) {
	defer r.open.Add(-1)
	defer proxy.Close()
	server, err := net.Dial("tcp", upstream)
	if err != nil {
		return
	}
	defer server.Close()
	cut := func() { _, _ = proxy.Close(), server.Close() }
	if r.forwardStartup(server, proxy) != nil {
		return
	}
	go func() {
		// The server gets everything that a dying proxy sent, which is the worst case.
		r.forward(server, proxy, ">", stepsToServer, cut)
		_ = server.(*net.TCPConn).CloseWrite()
	}()
	r.forward(proxy, server, "<", stepsToProxy, cut)
}

// forwardStartup passes on the first message, which has no type. It refuses TLS, to see the rest.
func (r *relay) forwardStartup(server, proxy net.Conn) error {
	const cancelRequestCode, sslRequestCode = 80877102, 80877103
	for {
		var header [8]byte
		if _, err := io.ReadFull(proxy, header[:]); err != nil {
			return err
		}
		if binary.BigEndian.Uint32(header[4:]) == cancelRequestCode {
			r.cancelsSeen.Add(1)
			r.cancels.RLock()
			defer r.cancels.RUnlock()
		}
		if binary.BigEndian.Uint32(header[4:]) != sslRequestCode {
			_, _ = server.Write(header[:])
			_, err := io.CopyN(server, proxy, int64(binary.BigEndian.Uint32(header[:]))-int64(len(header)))
			return err
		}
		if _, err := proxy.Write([]byte("N")); err != nil {
			return err
		}
	}
}

// forward copies messages until the source ends. What the destination no longer takes is dropped.
func (r *relay) forward(destination, source net.Conn, arrow, steps string, cut func()) {
	in := bufio.NewReader(source)
	for {
		header, err := in.Peek(5)
		if err != nil {
			return
		}
		message := make([]byte, 1+binary.BigEndian.Uint32(header[1:]))
		if _, err := io.ReadFull(in, message); err != nil {
			return
		}
		if t := r.trap.Load(); t != nil && t.isStep(message, steps) && t.stepsLeft.Add(-1) == 0 {
			r.note("|")
			t.cut = cut
			close(t.sprung)
			<-t.released
		}
		if sql := r.doomed.Load(); sql != nil && message[0] == 'P' && bytes.Contains(message, []byte("\x00"+*sql+"\x00")) {
			r.doomed.Store(nil)
			message = bytes.Replace(message, []byte("\x00"+*sql), []byte("\x00SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(60)"), 1)
			binary.BigEndian.PutUint32(message[1:], uint32(len(message)-1))
		}
		r.note(arrow + string(message[0]))
		_, _ = destination.Write(message)
	}
}

func (t *trap) isStep(message []byte, steps string) bool {
	if t.text != nil {
		return bytes.Contains(message, t.text)
	}
	return strings.IndexByte(steps, message[0]) >= 0
}

func (t *trap) hasSprung() bool {
	select {
	case <-t.sprung:
		return true
	default:
		return false
	}
}
