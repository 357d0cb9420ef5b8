package bulk

import (
	"fmt"
	"strings"

	"pgsluice/internal/wire"
)

const judgedRows = 1024

// violation is a row that breaks a key.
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

// judge stands in for Postgres where rows cannot be handed back: it looks once
// more, and composes the error. A deferred key gets here only if the load is
// the whole transaction, and fails only if no immediate key does.
func (b *bracket) judge(next rowSource) error {
	var atCommit *violation
	for {
		var batch []*row
		for size := 0; len(batch) < judgedRows && size < chunkBytes; {
			r, err := next()
			if err != nil {
				return err
			}
			if r == nil {
				break
			}
			batch = append(batch, r.clone())
			for _, value := range r.values {
				size += len(value)
			}
		}
		if len(batch) == 0 {
			break
		}
		immediate, deferred, err := b.firstViolations(batch)
		if err != nil {
			return err
		}
		if immediate != nil {
			return b.report(immediate, immediate.row.mark)
		}
		if atCommit == nil {
			atCommit = deferred
		}
	}
	if atCommit != nil {
		return b.report(atCommit, b.replies.tagMark)
	}
	return nil
}

func (b *bracket) firstViolations(batch []*row) (immediate, deferred *violation, err error) {
	for i, set := range b.keys.sets {
		first := &immediate
		if set.Deferred {
			first = &deferred
		}
		note := func(position int) {
			if v := (&violation{row: batch[position], position: position, set: set}); v.precedes(*first) {
				*first = v
			}
		}
		c := newChunk(i, len(set.Columns))
		var positions []int
		for position, r := range batch {
			switch set.demand(r) {
			case needsParent:
				c.add(set.pick(r.values))
				positions = append(positions, position)
			case mixedNulls:
				note(position)
			case needsNothing:
			}
		}
		if c.count == 0 {
			continue
		}
		if err := b.lookUp(c, false); err != nil {
			return nil, nil, err
		}
		if err := b.wait(); err != nil {
			return nil, nil, err
		}
		for _, missing := range c.missing {
			note(positions[missing])
		}
	}
	return immediate, deferred, nil
}

// report fails the load with the error that ri_ReportViolation would give, less its line number.
func (b *bracket) report(v *violation, mark int64) error {
	set, leaf := v.set, b.plan.Leaf(v.row.leaf)
	trigger, known := set.Leaves[v.row.leaf]
	if !known {
		return b.abort(errRulesChanged)
	}
	detail, routine := "MATCH FULL does not allow mixing of null and nonnull key values.", "RI_FKey_check"
	if set.demand(v.row) == needsParent {
		detail, routine = fmt.Sprintf(`Key is not present in table "%s".`, set.Parent.Name), "ri_ReportViolation"
		names := make([]string, len(set.Columns))
		for i, column := range set.Columns {
			names[i] = b.plan.Columns[column].Name
		}
		key := newChunk(0, len(set.Columns))
		key.add(set.pick(v.row.values))
		describe := b.ownStep(func(row [][]byte) {
			if visible := string(row[1]) == "t"; visible {
				detail = fmt.Sprintf(`Key (%s)=(%s) is not present in table "%s".`, strings.Join(names, ", "), row[0], set.Parent.Name)
			}
		})
		if err := b.runOnce(describe, b.plan.DescribeSQL(set.Key, leaf.OID), key.arguments(b.plan, set.Columns, b.keys.form), nil); err != nil {
			return err
		}
	}
	if err := b.close(); err != nil { // a miss means nothing if we looked in the wrong table
		return err
	}
	message := fmt.Sprintf(`insert or update on table "%s" violates foreign key constraint "%s"`, leaf.Name, trigger.Constraint)
	b.fail(&failure{mark: mark, report: wire.NewReport("ERROR", "23503", message).With(wire.FieldDetail, detail).
		With(wire.FieldSchema, leaf.Schema).With(wire.FieldTable, leaf.Name).With(wire.FieldConstraint, trigger.Constraint).
		With(wire.FieldFile, "ri_triggers.c").With(wire.FieldRoutine, routine)})
	return b.failure
}
