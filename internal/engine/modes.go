package engine

import (
	"slices"

	"pgsluice/rewrite/checksql"
)

// maxNamedModes bounds the constraints that one transaction sets by name.
const maxNamedModes = 1024

// modes follows the client's SET CONSTRAINTS. Loads are declined where a function is known to be able
// to run one. If the belief is wrong even so, a key taken for immediate is handed
// back to Postgres if it is missing, and one taken for deferred is checked late.
type modes struct {
	all     *bool
	named   map[string]bool
	unknown bool
	// wereSet outlasts a COMMIT, which the server may have skipped after an error.
	wereSet bool
}

// SetConstraints notes that statement. No names means ALL.
func (c *Conn) SetConstraints(names []string, deferred bool) {
	m := &c.ledger.modes
	switch {
	case names == nil:
		*m = modes{all: &deferred}
	case len(m.named)+len(names) > maxNamedModes:
		m.unknown = true
	default:
		if m.named == nil {
			m.named = map[string]bool{}
		}
		for _, name := range names {
			m.named[name] = deferred
		}
	}
}

// DoubtConstraints notes that their modes may have changed, until the transaction ends.
func (c *Conn) DoubtConstraints() { c.ledger.modes.unknown = true }

// ConstraintsSet reports whether any constraint may have left its initial mode.
func (c *Conn) ConstraintsSet() bool {
	m := &c.ledger.modes
	return m.all != nil || m.named != nil || m.unknown || m.wereSet
}

// ResetConstraints notes that the transaction is about to end.
func (c *Conn) ResetConstraints() { c.ledger.modes = modes{wereSet: c.ConstraintsSet()} }

// mayDiffer reports a key that goes by several names, of which one was set. Its partitions may then not share a mode.
func (m *modes) mayDiffer(key *checksql.Key) bool {
	return key.Deferrable && len(key.Names) > 1 && slices.ContainsFunc(key.Names, func(name string) bool {
		_, set := m.named[name]
		return set
	})
}

func (m *modes) defers(key *checksql.Key) bool {
	deferred, named := m.named[key.Name]
	switch {
	case !key.Deferrable:
		return false
	case named:
		return deferred
	case m.all != nil:
		return *m.all
	}
	return key.Deferred
}
