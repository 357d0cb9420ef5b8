package check

import (
	"slices"

	"pgsluice/internal/engine/driver"
)

const (
	judgedRows  = 1024
	judgedBytes = smallWindow
)

// violation is a row whose key was not found.
type violation struct {
	row      *row
	position int // in its batch
	set      *keySet
}

// precedes reports whether Postgres would come upon v first: by row, then by the name of the key's trigger.
func (v *violation) precedes(other *violation) bool {
	if other == nil || v.position != other.position {
		return other == nil || v.position < other.position
	}
	return v.set.key.Leaves[v.row.leaf].Name < other.set.key.Leaves[v.row.leaf].Name
}

func withMisses(sets []*keySet) []*keySet {
	return slices.DeleteFunc(slices.Clone(sets), func(s *keySet) bool { return !s.hasMisses() })
}

// judgeInRowOrder fails the load at its first row that breaks one of the keys.
// It returns nil only if each miss has a parent after all, or the Check is Undecided.
func (c *Check) judgeInRowOrder(sets []*keySet, wholeTransaction bool) error {
	if sets = withMisses(sets); len(sets) == 0 {
		return nil
	}
	c.Trace.Phase("hand_back", "")
	reader := c.Keys.log.reader()
	var accepted *violation
	for batch := reader.suspects(sets); len(batch) > 0; {
		v, err := c.firstViolation(batch, sets)
		switch {
		case err != nil:
			return err
		case v == nil:
			batch = reader.suspects(sets)
			continue
		case accepted != nil && v.row == accepted.row && v.set == accepted.set:
			return c.Driver.FailWith(driver.ErrRulesChanged) // Postgres sees a parent that we cannot
		}
		if err := c.raise(v); err != nil {
			return err
		}
		accepted, batch = v, batch[v.position:]
		if v.set.key.Deferrable && !wholeTransaction { // a function may have deferred it
			c.Undecided = true
			sets = slices.DeleteFunc(sets, func(s *keySet) bool { return s == v.set })
		}
	}
	if reader.err != nil {
		return c.Driver.FailWith(driver.StorageError(reader.err))
	}
	return nil
}

// firstViolation looks once more at the keys of some rows.
func (c *Check) firstViolation(batch []*row, sets []*keySet) (first *violation, err error) {
	for _, set := range sets {
		note := func(position int) {
			if v := (&violation{row: batch[position], position: position, set: set}); v.precedes(first) {
				first = v
			}
		}
		keys := newChunk(set)
		var positions []int
		for position, r := range batch {
			switch set.demand(r) {
			case needsParent:
				keys.add(set.pick(r.values))
				positions = append(positions, position)
			case mixedNulls:
				note(position)
			case needsNothing:
			}
		}
		if keys.count == 0 {
			continue
		}
		if err := c.lookAgain(keys); err != nil {
			return nil, err
		}
		for _, missing := range keys.missing {
			note(positions[missing])
		}
	}
	return first, nil
}
