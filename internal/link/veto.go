package link

import (
	"errors"

	"pgsluice/internal/wire"
)

var (
	// ErrCheckOwed reports that the proxy tried to send something that could commit unchecked rows.
	ErrCheckOwed = errors.New("refused to send a commit while a load's check is owed")

	errStillOpen = errors.New("the transaction of a failed load is still open on the server")
)

// SetVeto names who is asked before a message that could run a client's statement, or commit. If it objects, the Link ends.
func (l *Link) SetVeto(objects func(kind byte) bool) { l.veto = objects }

// ExpectFailedTransaction ends the Link if the next ReadyForQuery shows the
// transaction alive. A pooler can report an error that the server never saw.
func (l *Link) ExpectFailedTransaction() { l.mustHaveFailed.Store(true) }

// Screen shows the body of the next message that is forwarded to unsafe, part by part.
// If that objects the Link ends, and the server never has the whole message.
func (l *Link) Screen(unsafe func(part []byte) bool) { l.screen = unsafe }

func (l *Link) streamScreened(h wire.Header) error {
	unsafe := l.screen
	l.screen = nil
	if err := l.Client.Stream(wire.HeaderSize, l.toServer); err != nil {
		return err
	}
	return l.Client.Stream(h.Size-wire.HeaderSize, writeFunc(func(part []byte) (int, error) {
		if !unsafe(part) {
			return l.toServer.Write(part)
		}
		l.refused = true
		_ = l.config.Server.Close()
		return 0, ErrCheckOwed
	}))
}

// refuses reports whether a message must not be sent. If so, nothing more is.
func (l *Link) refuses(kind byte, clients bool) bool {
	if !endsBatch(kind) && (kind != wire.Execute || !clients) || l.veto == nil || !l.veto(kind) {
		return false
	}
	if state := l.queue.state(); state.CopyIn || state.Skipping { // the server runs no statement
		return false
	}
	l.refused = true
	_ = l.config.Server.Close()
	return true
}
