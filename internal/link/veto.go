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
func (s *Server) SetVeto(objects func(kind byte) bool) { s.veto = objects }

// Screen shows the body of the next message that is forwarded to unsafe, part by part.
// If that objects the Link ends, and the server never has the whole message.
func (s *Server) Screen(unsafe func(part []byte) bool) { s.screen = unsafe }

func (s *Server) streamScreened(h wire.Header) error {
	unsafe := s.screen
	s.screen = nil
	if err := s.client.Stream(wire.HeaderSize, s.buffer); err != nil {
		return err
	}
	return s.client.Stream(h.Size-wire.HeaderSize, writeFunc(func(part []byte) (int, error) {
		if !unsafe(part) {
			return s.buffer.Write(part)
		}
		s.refused = true
		_ = s.conn.Close()
		return 0, ErrCheckOwed
	}))
}

// refuses reports whether a message must not be sent. If so, nothing more is.
func (s *Server) refuses(kind byte, clients bool) bool {
	if !endsBatch(kind) && (kind != wire.Execute || !clients) || s.veto == nil || !s.veto(kind) {
		return false
	}
	if state := s.queue.state(); state.CopyIn || state.Skipping { // the server runs no statement
		return false
	}
	s.refused = true
	_ = s.conn.Close()
	return true
}
