// Package observe holds what the relay reports about statements, so that the
// relay need not import whatever records them.
package observe

import "time"

// Observer follows one connection. Both of the relay's goroutines call it, so
// it must be safe for concurrent use, and must not wait, nor allocate as a rule.
type Observer interface {
	// Busy notes that a statement was sent to the server.
	Busy(q Query, at time.Time)
	// Ready notes the transaction status of a ReadyForQuery.
	Ready(status byte, at time.Time)
	// Completed notes the tag of the nth statement in a text of the client's.
	Completed(q Query, nth int, tag []byte)
	// Failed notes an error at the nth statement. The code is empty if the request was the proxy's own.
	Failed(q Query, nth int, sqlState string)
	// Blind notes that replies are relayed unread, so that Failed is no longer called.
	Blind()
	// Record counts a finished statement.
	Record(e Execution)
}

// Query identifies a statement without holding its literals. The zero Query
// is a statement whose text is unknown.
type Query struct {
	Group  Group
	Parent TraceParent
}

// Group is the statements that have the same normalised text.
type Group interface {
	Hash() uint64
	Text() string
}

// TraceParent is the W3C trace context that came with a statement, or zero.
type TraceParent struct {
	Trace [16]byte
	Span  [8]byte
	Flags [1]byte
}

// Hash is equal for statements with the same normalised text, and zero for the zero Query.
func (q Query) Hash() uint64 {
	if q.Group == nil {
		return 0
	}
	return q.Group.Hash()
}

// Text is the normalised text, and empty for the zero Query.
func (q Query) Text() string {
	if q.Group == nil {
		return ""
	}
	return q.Group.Text()
}

// Execution is one run of a statement.
type Execution struct {
	Query                 Query
	Start                 time.Time
	Client, Server, Proxy time.Duration
	Rows                  int64
	SQLState              string // empty on success
}

// Duration is the sum of the three times.
func (e *Execution) Duration() time.Duration {
	return max(e.Client, 0) + max(e.Server, 0) + max(e.Proxy, 0)
}
