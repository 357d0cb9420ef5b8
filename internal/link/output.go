package link

import (
	"bufio"
	"io"
	"sync"
	"time"

	"pgsluice/internal/wire"
)

// slowWrite is the longest that a write takes when the client is keeping up.
const slowWrite = time.Millisecond

// Output writes to the client. Both goroutines use it.
type Output struct {
	socket io.Writer
	queue  *queue
	clock  *clock

	mu     sync.Mutex // guards buffer, so that messages never interleave
	buffer *bufio.Writer

	streaming bool // the server goroutine holds mu while it reads; only it uses this
}

func newOutput(socket io.Writer, q *queue, c *clock) *Output {
	o := &Output{socket: socket, queue: q, clock: c}
	o.buffer = bufio.NewWriterSize(writeFunc(o.write), wire.BufferSize)
	return o
}

// Emit queues one message for the client. Either goroutine may call it. A
// write error is not lost: the next flush reports it.
func (o *Output) Emit(kind byte, body []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, _ = o.buffer.Write(wire.AppendHeader(o.buffer.AvailableBuffer(), kind, len(body)))
	_, _ = o.buffer.Write(body)
}

// EmitFrom queues whole messages for the client.
func (o *Output) EmitFrom(messages io.Reader) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, err := o.buffer.ReadFrom(messages)
	return err
}

// Flush sends what was emitted. The client goroutine must call it after
// emitting, unless it knows that a reply is about to be relayed.
func (o *Output) Flush() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Flush()
}

// Divert sends all that is meant for the client to w, until it is called with
// nil. A FATAL ends the diversion. No request may be outstanding.
func (o *Output) Divert(w io.Writer) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if w == nil {
		w = writeFunc(o.write)
	}
	err := o.buffer.Flush()
	o.buffer.Reset(w)
	return err
}

// Undisturbed flushes what is diverted, and calls f while nothing is added to it.
func (o *Output) Undisturbed(f func() error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.buffer.Flush(); err != nil {
		return err
	}
	return f()
}

func (o *Output) write(p []byte) (int, error) {
	start := o.clock.now()
	n, err := o.socket.Write(p)
	if took := o.clock.now() - start; took > slowWrite && o.queue.busy() {
		o.clock.clientWait.Add(int64(took))
	}
	return n, err
}

// Fatal tells the client why its connection is about to end.
func (o *Output) Fatal(code, message string) {
	_ = o.Divert(nil) // it ends whether or not these succeed
	o.Emit(wire.ErrorResponse, wire.NewReport("FATAL", code, message))
	_ = o.Flush()
}

// stream passes on the server's next message as it arrives.
func (o *Output) stream(server *wire.Reader, size int) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.streaming = true
	defer func() { o.streaming = false }()
	return server.Stream(size, o.buffer)
}

// flushBeforeRead is Flush for the server goroutine, which may be inside stream.
func (o *Output) flushBeforeRead() error {
	if o.streaming {
		return o.buffer.Flush()
	}
	return o.Flush()
}
