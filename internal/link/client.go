package link

import (
	"errors"
	"os"
	"time"

	"pgsluice/internal/wire"
)

// patience is how long a look ahead waits for a client that has neither
// flushed nor synced. Such a client is still writing, or is waiting for an
// error, which the server would send unasked.
const (
	patience     = 50 * time.Millisecond
	longPatience = 2 * time.Second
)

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

type clientSide struct {
	mode      readMode
	arrived   time.Duration // when the last read from the client returned
	began     time.Duration // when the current message started to arrive
	sentData  bool          // CopyData was forwarded since the last Query or Execute
	unflushed bool          // the server was not asked to send its latest replies
	executed  bool          // an Execute was sent since the last Sync
	bound     bool          // a Bind was
	unsynced  bool          // any extended-protocol request was
	bareParse bool          // nothing that the server must answer was sent since the last Parse
	last      lastSent

	drips       int  // short reads since the look ahead began
	patient     bool // see Patiently
	workedAhead bool // see CountAsServerTime
	refused     bool // see SetVeto

	veto   func(kind byte) bool
	screen func([]byte) bool // see Screen
}

// Next waits for the header of the client's next message, or for Interrupt.
func (l *Link) Next() (wire.Header, error) {
	l.mode = atBoundary
	h, err := l.Client.Header(0)
	l.mode, l.began, l.workedAhead = midMessage, l.arrived, false
	return h, err
}

// Interrupt makes the current or next blocking Next return ErrInterrupted. Any goroutine may call it.
func (l *Link) Interrupt() {
	l.interrupted.Store(true)
	_ = l.config.Client.SetReadDeadline(l.epoch) // fails only once closed, which also wakes it
}

// Ahead returns the whole client message at offset without consuming it. It
// reports false if the message is slow to come, ends beyond limit, or cannot be
// read; a lasting error comes up again when the message's turn comes.
func (l *Link) Ahead(offset, limit int) (h wire.Header, body []byte, ok bool) {
	l.mode = lookingAhead
	defer func() { l.mode = midMessage }()
	h, err := l.Client.Header(offset)
	if err != nil || offset+h.Size > limit {
		return h, nil, false
	}
	body, err = l.Client.Body(offset, h)
	return h, body, err == nil
}

func (l *Link) readClient(p []byte) (int, error) {
	if err := l.toServer.Flush(); err != nil {
		return 0, err
	}
	blocked := time.Duration(0)
	if l.mode != atBoundary || l.copyStart.Load() != 0 {
		blocked = l.now()
	}
	if l.mode == lookingAhead && l.drips >= maxDrips {
		time.Sleep(gathering)
	}
	n, err := l.readUnlessInterrupted(p)
	if l.mode != lookingAhead {
		l.drips = 0
	} else if n < dripSize {
		l.drips++
	}
	l.arrived = l.now()
	if since := max(blocked, time.Duration(l.copyStart.Load())); since != 0 && l.queue.busy() {
		l.clientWait.Add(int64(l.arrived - since))
	}
	return n, err
}

func (l *Link) readUnlessInterrupted(p []byte) (int, error) {
	client := l.config.Client
	if l.mode == lookingAhead {
		wait := patience
		if l.patient {
			wait = longPatience
		}
		_ = client.SetReadDeadline(time.Now().Add(wait))
		defer func() { _ = client.SetReadDeadline(time.Time{}) }()
	}
	for {
		if l.mode == atBoundary && l.interrupted.Swap(false) {
			return 0, ErrInterrupted
		}
		n, err := l.clientIO.Read(p)
		if n > 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if l.mode == lookingAhead {
			return 0, ErrInterrupted
		}
		_ = client.SetReadDeadline(time.Time{})
	}
}

// CountAsServerTime says that the time since the client's message came was spent
// by the server, on statements that the proxy ran on that message's behalf.
func (l *Link) CountAsServerTime() { l.workedAhead = true }

// Patiently runs f with a longer wait for the client in Ahead.
func (l *Link) Patiently(f func()) {
	l.patient = true
	defer func() { l.patient = false }()
	f()
}
