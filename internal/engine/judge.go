package engine

import (
	"bytes"
	"slices"

	"pgsluice/internal/wire"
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
	return v.set.Leaves[v.row.leaf].Name < other.set.Leaves[v.row.leaf].Name
}

func withMisses(sets []*keySet) []*keySet {
	return slices.DeleteFunc(slices.Clone(sets), func(s *keySet) bool { return !s.hasMisses() })
}

// judgeInRowOrder fails the load at its first row that breaks one of the keys.
// It returns nil only if each miss has a parent after all, or is left to Postgres.
func (c *check) judgeInRowOrder(sets []*keySet) error {
	if sets = withMisses(sets); len(sets) == 0 {
		return nil
	}
	c.trace.Phase("hand_back", "")
	reader := c.keys.log.reader()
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
			return c.failWith(errRulesChanged, LastResult) // Postgres sees a parent that we cannot
		}
		if err := c.raise(v); err != nil {
			return err
		}
		accepted, batch = v, batch[v.position:]
		if v.set.Deferrable { // a function may have deferred it
			if err := c.handOver(v.set); err != nil {
				return err
			}
			sets = slices.DeleteFunc(sets, func(s *keySet) bool { return s == v.set })
		}
	}
	if reader.err != nil {
		return c.failWith(StorageError(reader.err), LastResult)
	}
	return nil
}

// firstViolation looks once more at the keys of some rows.
func (c *check) firstViolation(batch []*row, sets []*keySet) (first *violation, err error) {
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

// judgeAtCommit is for deferred keys whose time has come. Rows may have changed
// or gone since they were stored, so a miss matters only if a row still holds that key.
func (c *check) judgeAtCommit(sets []*keySet) error {
	if sets = withMisses(sets); len(sets) == 0 {
		return nil
	}
	c.trace.Phase("hand_back", "")
	var accepted *violation
	for immediate := false; ; immediate = true {
		v, err := c.firstHolder(sets)
		switch {
		case err != nil || v == nil:
			return err
		case !immediate:
			err = c.firePending(v)
		case accepted != nil && v.set == accepted.set && slices.EqualFunc(v.row.values, accepted.row.values, bytes.Equal):
			err = c.failWith(errRulesChanged, AtCommit) // Postgres sees a parent that we cannot
		default:
			accepted, err = v, c.raise(v)
		}
		if err != nil {
			return err
		}
	}
}

// firePending runs Postgres's own deferred triggers, which may yet supply the parent. If
// one of them finds the same key broken from the parent's side, the load's check would have come first.
func (c *check) firePending(v *violation) error {
	composed, err := c.compose(v.set, v.row)
	if err != nil {
		return err
	}
	c.tune(false)
	fire := statement{sql: "SET CONSTRAINTS ALL IMMEDIATE", onNotice: c.relayNotice, onError: func(report wire.Report) {
		same := func(field byte) bool { return report.Field(field) == composed.Field(field) }
		if same(wire.FieldCode) && same(wire.FieldConstraint) && same(wire.FieldTable) && !same(wire.FieldMessage) {
			report = composed
		}
		c.Fail(&Failure{Report: report, At: AtCommit})
	}}
	if c.asClient != nil {
		defer c.asClient()()
	}
	if c.timed {
		return c.do(fire)
	}
	c.withoutTimeout(c.settings.StatementTimeout, fire) // as at a commit
	return c.Wait()
}

// relayNotice leaves out the warning that SET CONSTRAINTS itself gets outside a block. A trigger's would have a context.
func (c *check) relayNotice(body []byte) {
	if report := wire.Report(body); c.onNotice != nil && (report.Code() != "25P01" || report.Field(wire.FieldWhere) != "") {
		c.onNotice(body)
	}
}

// firstHolder returns a row of this transaction's that holds a key with no parent, or nil.
func (c *check) firstHolder(sets []*keySet) (first *violation, err error) {
	for _, set := range sets {
		var holder *row
		onRow := func(stored [][]byte) { holder = c.keys.storedRow(AtCommit, stored).clone() }
		err := c.eachStillMissing(set, func(condition string, arguments []byte) (more bool, err error) {
			err = c.ask(statement{sql: c.keys.plan.Rows().HolderSQL(set.Key, condition), arguments: arguments, binary: true, onRow: onRow})
			return holder == nil, err
		})
		if err != nil {
			return nil, err
		}
		if holder != nil && (first == nil || bytes.Compare(holder.place[:], first.row.place[:]) < 0) {
			first = &violation{row: holder, set: set}
		}
	}
	return first, nil
}

// eachStillMissing looks again at a set's misses, and calls f with conditions
// that between them pick out every row that breaks the key.
func (c *check) eachStillMissing(set *keySet, f func(condition string, arguments []byte) (more bool, err error)) error {
	plan := c.keys.plan
	if set.mixedNulls {
		if more, err := f(plan.Rows().MixedNullsSQL(set.Key), nil); !more || err != nil {
			return err
		}
	}
	if set.missing == nil {
		return nil
	}
	if err := set.missing.sort(); err != nil {
		return c.failWith(StorageError(err), LastResult)
	}
	for {
		keys, err := set.missing.next(largeWindow/chunksPerWindow, c.keys.rows)
		if err != nil {
			return c.failWith(StorageError(err), LastResult)
		}
		if keys.count == 0 {
			return nil
		}
		keys.set = set
		if c.waitsOnlyIfHeld {
			if keys, err = c.heldAmong(keys); err != nil {
				return err
			}
		}
		if keys.count == 0 {
			continue
		}
		if err := c.lookAgain(keys); err != nil {
			return err
		}
		still := newChunk(set)
		if keys.eachMissing(still.add); still.count == 0 {
			continue
		}
		if more, err := f(plan.Rows().HoldsSQL(set.Key, c.keys.form), c.keys.arguments(still)); !more || err != nil {
			return err
		}
	}
}

// heldAmong returns those of the keys that some row still holds.
func (c *check) heldAmong(keys *chunk) (*chunk, error) {
	keys.missing = nil
	err := c.ask(statement{sql: c.keys.plan.Rows().HeldSQL(keys.set.Key, c.keys.form), arguments: c.keys.arguments(keys), binary: true, onRow: func(row [][]byte) {
		keys.missing = append(keys.missing, positionIn(row))
	}})
	held := newChunk(keys.set)
	keys.eachMissing(held.add)
	return held, err
}
