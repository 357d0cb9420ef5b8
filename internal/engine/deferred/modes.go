package deferred

import (
	"pgsluice/internal/script"
	"pgsluice/rewrite/checksql"
)

// Modes follows the client's SET CONSTRAINTS ALL. A function can make it wrong, which decides only
// whether a deferrable key is looked up at its load as well as at the commit.
type Modes struct {
	set, deferred bool
	unknown       bool
	switched      bool // triggers may have been off
	// wereSet outlasts a COMMIT, which the server may have skipped after an error.
	wereSet bool
}

// Note takes each statement that the client sends.
func (m *Modes) Note(kind script.Kind) {
	switch kind {
	case script.AllDeferred, script.AllImmediate:
		m.set, m.deferred, m.unknown = true, kind == script.AllDeferred, false
	case script.TriggersOn:
		m.switched = true
	case script.Commit, script.Rollback:
		*m = Modes{wereSet: m.Changed()}
	case script.SomeConstraints, script.Unreadable:
		m.unknown = true
	case script.Begin: // the server may have skipped an earlier one, so that the mode was set outside a block
		m.unknown = m.unknown || m.set
	case script.RollbackTo:
		m.unknown = m.Changed()
	}
}

// Changed reports whether any constraint may have left its initial mode.
func (m *Modes) Changed() bool { return *m != Modes{} }

// Defers reports whether the key is believed to be deferred.
func (m *Modes) Defers(key *checksql.Key) bool {
	if m.set {
		return key.Deferrable && m.deferred
	}
	return key.Deferred
}

// Reset is for a connection that is known to be outside any transaction.
func (m *Modes) Reset() { *m = Modes{} }
