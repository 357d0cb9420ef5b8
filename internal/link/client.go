package link

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"pgsluice/internal/wire"
)

// patience is how long a look ahead waits for a client that has neither
// flushed nor synced. Such a client is still writing, or is waiting for an
// error, which the server would send unasked.
const patience = 50 * time.Millisecond

// maxHold bounds all the waits of a look ahead that holds one message back,
// since the server's statement_timeout, or its limit on idleness, may be running.
const maxHold = 200 * time.Millisecond

// A client that writes a long pipeline one row at a time pays to wake the proxy for each.
// After maxDrips such reads, a look ahead lets the rows gather.
const (
	dripSize  = 4096
	maxDrips  = 64
	gathering = time.Millisecond
)

// readMode says what may cut short a read from the client.
type readMode uint8

const (
	midMessage   readMode = iota // nothing
	atBoundary                   // Interrupt
	lookingAhead                 // patience
)

// Client reads the client's messages, and notes when they came.
type Client struct {
	*wire.Reader

	conn        net.Conn
	socket      io.Reader
	budget      wire.Budget
	queue       *queue
	clock       *clock
	tidying     *Tidying
	beforeRead  func() error
	interrupted atomic.Bool

	mode        readMode
	arrived     time.Duration // when the last read returned
	began       time.Duration // when the current message started to arrive
	drips       int           // short reads since the look ahead began
	heldAt      int64         // the position of the message that was last held back
	held        time.Duration // for how long
	patient     bool          // see Patiently
	workedAhead bool          // see CountAsServerTime
}

// Next waits for the header of the client's next message, or for Interrupt.
func (c *Client) Next() (wire.Header, error) {
	c.mode = atBoundary
	h, err := c.Header(0)
	c.mode, c.began, c.workedAhead = midMessage, c.arrived, false
	return h, err
}

// Interrupt makes the current or next blocking Next return ErrInterrupted. Any goroutine may call it.
func (c *Client) Interrupt() {
	c.interrupted.Store(true)
	_ = c.conn.SetReadDeadline(c.clock.epoch) // fails only once closed, which also wakes it
}

// Ahead returns the whole client message at offset without consuming it. It
// reports false if the message is slow to come, ends beyond limit, or cannot be
// read; a lasting error comes up again when the message's turn comes.
func (c *Client) Ahead(offset, limit int) (h wire.Header, body []byte, ok bool) {
	c.mode = lookingAhead
	defer func() { c.mode = midMessage }()
	if c.heldAt != c.Position() {
		c.heldAt, c.held = c.Position(), 0
	}
	h, err := c.Header(offset)
	if err != nil || offset+h.Size > limit {
		return h, nil, false
	}
	body, err = c.Body(offset, h)
	return h, body, err == nil
}

// HeldTooLong reports that Ahead waits no more until the current message is consumed.
func (c *Client) HeldTooLong() bool { return c.heldAt == c.Position() && c.held >= maxHold }

func (c *Client) read(p []byte) (int, error) {
	if err := c.beforeRead(); err != nil {
		return 0, err
	}
	blocked := time.Duration(0)
	if c.mode != atBoundary || c.clock.copyStart.Load() != 0 {
		blocked = c.clock.now()
	}
	if c.mode == lookingAhead && c.drips >= maxDrips {
		time.Sleep(gathering)
	}
	n, err := c.readUnlessInterrupted(p)
	c.arrived = c.clock.now()
	if c.mode != lookingAhead {
		c.drips = 0
	} else if c.held += c.arrived - blocked; n < dripSize {
		c.drips++
	}
	if since := max(blocked, time.Duration(c.clock.copyStart.Load())); since != 0 && c.queue.busy() {
		c.clock.clientWait.Add(int64(c.arrived - since))
	}
	return n, err
}

func (c *Client) readUnlessInterrupted(p []byte) (int, error) {
	if c.mode == lookingAhead {
		wait := maxHold - c.held
		if !c.patient {
			wait = min(wait, patience)
		}
		_ = c.conn.SetReadDeadline(time.Now().Add(wait))
		defer func() { _ = c.conn.SetReadDeadline(time.Time{}) }()
	}
	for {
		if c.mode == atBoundary && c.interrupted.Swap(false) {
			return 0, ErrInterrupted
		}
		n, err := c.socket.Read(p)
		if n > 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if c.mode == lookingAhead {
			return 0, ErrInterrupted
		}
		_ = c.conn.SetReadDeadline(time.Time{})
	}
}

// CountAsServerTime says that the time since the client's message came was spent
// by the server, on statements that the proxy ran on that message's behalf. Those have restarted its timers.
func (c *Client) CountAsServerTime() { c.workedAhead, c.held = true, 0 }

// Patiently runs f with a longer wait for the client in Ahead.
func (c *Client) Patiently(f func()) {
	c.patient = true
	defer func() { c.patient = false }()
	f()
}

// Skip consumes the client's next message without forwarding it.
func (c *Client) Skip(h wire.Header) error { return c.Stream(h.Size, io.Discard) }

// Interpose calls handle while the client's stream seems to hold only the given message.
func (c *Client) Interpose(message []byte, handle func(wire.Header) error) error {
	client := c.Reader
	c.Reader = wire.NewReader(bytes.NewReader(message), c.budget)
	defer func() {
		c.Close()
		c.Reader = client
	}()
	h, err := c.Header(0)
	if err != nil {
		return err
	}
	return handle(h)
}

// Began is when the client's current message started to arrive.
func (c *Client) Began() time.Time { return c.clock.epoch.Add(c.began) }

// Arrived is when the last read from the client returned.
func (c *Client) Arrived() time.Time { return c.clock.epoch.Add(c.arrived) }

// TakeWait returns the time spent waiting for the client since the last
// traced reply, for a caller that times a statement itself.
func (c *Client) TakeWait() time.Duration { return time.Duration(c.clock.clientWait.Swap(0)) }

// readOrSleep is read, with the Tidier let in between messages.
func (c *Client) readOrSleep(p []byte) (int, error) {
	if c.mode == atBoundary && c.tidying.sleep() {
		defer c.tidying.wake()
	}
	return c.read(p)
}

// stamp gives a request the times of the message that it is sent for.
func (c *Client) stamp(r *request) {
	r.began, r.arrived, r.queued = c.began, c.arrived, c.clock.now()
	if c.workedAhead {
		r.queued = r.arrived
	}
}
