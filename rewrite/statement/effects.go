package statement

import (
	"slices"

	"pgsluice/internal/catalog"
)

// Table is a table as a statement names it. Schema is "" if the search_path decides.
type Table struct{ Schema, Name string }

// Effects lists every table whose rows a statement itself may change. What its functions, triggers and keys do is judged apart.
type Effects struct {
	InsertsInto, Updates, DeletesFrom []Table
}

// Target returns the table that the load's verb applies to.
func (l *Load) Target() Table { return Table{l.Lookup.Schema, l.Lookup.Table} }

// Effects says what the load does. A verb that is not known here may do anything.
func (l *Load) Effects() (e Effects) {
	target := []Table{l.Target()}
	switch l.Verb {
	case Insert, Copy:
		e.InsertsInto = target
	case Update:
		e.Updates = target
	case Delete:
		e.DeletesFrom = target
	default:
		return Effects{target, target, target}
	}
	if l.Assigned != nil {
		e.Updates = target
	}
	if l.deletes {
		e.DeletesFrom = target
	}
	return e
}

// Events returns the bits of catalog.Trigger.Type that the load fires on its target.
func (l *Load) Events() (events int) {
	e, target := l.Effects(), l.Target()
	if slices.Contains(e.InsertsInto, target) {
		events |= catalog.OnInsert
	}
	if slices.Contains(e.Updates, target) {
		events |= catalog.OnUpdate
	}
	if slices.Contains(e.DeletesFrom, target) {
		events |= catalog.OnDelete
	}
	return events
}
