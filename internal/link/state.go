package link

import "pgsluice/internal/wire"

// State is what is known of the server's side of the connection.
type State struct {
	Status   byte // 'I', 'T' or 'E', from the last ReadyForQuery
	InBlock  bool // a transaction block is certainly open, also between a BEGIN and its Sync
	Busy     bool // replies are outstanding, so the rest may be out of date
	Aborted  bool // the transaction block has failed
	Skipping bool // the server ignores everything up to a Sync
	CopyIn   bool // the server wants COPY data
	Blind    bool // replies can no longer be matched to requests
	Unsynced bool // extended-protocol requests were sent since the last Sync
	Bound    bool // a Bind or an Execute was among them
	Executed bool // an Execute was

	// BlockInDoubt follows a block's last tag until the next ReadyForQuery: ROLLBACK TO and AND CHAIN have the same.
	BlockInDoubt bool
}

// Usable reports whether a request of the proxy's own would be run.
func (s State) Usable() bool { return !s.Aborted && !s.Skipping && !s.CopyIn && !s.Blind }

// Idle reports whether the connection is outside any transaction, with nothing in progress.
func (s State) Idle() bool { return s.Status == 'I' && !s.Busy && !s.Unsynced }

// sent is what the messages sent so far mean for the next one.
type sent struct {
	last      lastSent
	data      bool    // CopyData was sent since the last Query or Execute
	unflushed bool    // the server was not asked to send its latest replies
	executed  bool    // an Execute was sent since the last Sync
	bound     bool    // a Bind was
	unsynced  bool    // any extended-protocol request was
	extended  bool    // the last statement came as an Execute
	preparing bool    // the last statement has had a Parse, a Bind or a Describe, and no Execute
	preparer  Handler // of that message
}

// note takes the next message, and reports whether it has a place in the queue.
func (s *sent) note(kind byte, handler Handler) (queued bool) {
	own := handler != nil
	s.last = lastSent{kind, own || s.last.own && (kind == wire.Flush || kind == wire.CopyData || kind == wire.CopyDone)}
	if kind != wire.Close && kind != wire.Flush {
		s.preparing, s.preparer = kind == wire.Parse || kind == wire.Bind || kind == wire.Describe, handler
	}
	// The proxy sends no Sync of its own into a COPY, so a CopyDone after one is a late one.
	s.extended = kind == wire.Execute || s.extended && kind != wire.Query && (kind != wire.Sync || !own)
	switch kind {
	case wire.Query, wire.FunctionCall, wire.Sync:
		s.unflushed, s.unsynced, s.bound, s.executed = false, false, false, false
		return true
	case wire.Parse, wire.Bind, wire.Describe, wire.Close, wire.Execute:
		s.unflushed, s.unsynced = true, true
		s.bound, s.executed = s.bound || kind == wire.Bind, s.executed || kind == wire.Execute
		return true
	case wire.CopyDone, wire.CopyFail:
		if s.extended { // a Sync or a Flush sent during the COPY was ignored
			s.unflushed, s.unsynced, s.bound, s.executed = true, true, true, true
		}
		return true
	case wire.CopyData:
		s.data = true
	case wire.Flush:
		s.unflushed = false
	}
	return false
}
