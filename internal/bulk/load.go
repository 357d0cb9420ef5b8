package bulk

import (
	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
	"pgsluice/internal/worth"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// load is a write, or several, at the head of the client's stream. None of it is consumed yet.
// Every small INSERT and UPDATE is one at first, so finding it allocates nothing.
type load struct {
	header  wire.Header
	sql     []byte
	outline statement.Outline
	whole   bool // the message was within the inspection limit
	count   int  // of its statements or executions
	rows    int  // or statement.UnknownRows
	several bool

	// uniform says that a Query's statements can share a bracket.
	uniform bool

	// prepared is nil for a Query.
	prepared *session.Statement
	first    execution // zero unless its messages have come whole
	size     int       // of the executions counted
	ended    bool      // no more follow those
	slow     bool      // more do, but could not be waited for

	// Set once it is weighed.
	shape *shape
	query telemetry.Query
	worth worth.Load
	step  worth.Step
	// tooSmall is the policy's reason, with worth.Pass.
	tooSmall *reason.Decline
	// state is the server's before the first question, if asked is set.
	state link.State
	asked bool
	trace *telemetry.Load // of its questions
	// locked says that one of them has met another transaction's lock, or its wait for one.
	locked bool
	// copyBegun says that the client has had its CopyInResponse.
	copyBegun bool

	// Set by examine. read is nil if decline is set, which the text or the messages alone have decided.
	statements []statement.Statement
	read       *statement.Load
	decline    *reason.Decline

	// syncFollows says that the client has sent a Sync straight after the one execution.
	syncFollows bool
	batch       *batchVerdict // nil unless the bracket is to stand afterwards
}

func (l *load) kind() string {
	if l.several && l.prepared != nil {
		return "pipeline"
	}
	return l.shape.kind
}

func kindOf(verb statement.Verb) string {
	return [...]string{statement.Insert: "insert", statement.Update: "update", statement.Copy: "copy", statement.Merge: "merge", statement.Delete: "delete"}[verb]
}

// find reports whether the client's next message begins a load, and describes that in l.
func (c *connection) find(h wire.Header, l *load) (bool, error) {
	switch h.Type {
	case wire.Query:
		return c.findInQuery(h, l)
	case wire.Bind:
		return c.findAtBind(h, l)
	}
	return false, nil
}

// examine reads the load's text, once.
func (c *connection) examine(l *load) {
	switch {
	case l.read != nil || l.decline != nil:
	case l.prepared == nil:
		c.examineQuery(l)
	default:
		c.examineExecution(l)
	}
}
