package rewrite

import (
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// The event bits of pg_trigger.tgtype.
const (
	onInsert = catalog.OnInsert
	onDelete = catalog.OnDelete
	onUpdate = catalog.OnUpdate

	beforeEachRow = catalog.Before | catalog.ForEachRow
)

// triggers sorts the enabled triggers of the target's tree by what they do.
type triggers struct {
	checks      map[int][]catalog.Trigger // the key checks on leaves, by event
	referenced  []string                  // columns that other tables' keys point at
	firing      []catalog.Trigger         // any other trigger that the load fires
	otherUpdate *catalog.Trigger          // any other trigger that an UPDATE fires
}

func isKeyCheck(t catalog.Trigger) bool {
	return t.Internal == "RI_FKey_check_ins" || t.Internal == "RI_FKey_check_upd"
}

func sortTriggers(l *statement.Load, facts *catalog.Facts, constraints map[uint32]*catalog.ForeignKey) triggers {
	sorted := triggers{checks: map[int][]catalog.Trigger{}}
	fired := l.Events()
	for i, t := range facts.Triggers {
		key, event := constraints[t.Constraint], t.Type&(onInsert|onUpdate|onDelete)
		switch {
		case t.Enabled == "D" || event == 0:
		case key != nil && isKeyCheck(t) && t.Enabled == "O":
			if !facts.Relation(t.Relation).Partitioned() {
				sorted.checks[event] = append(sorted.checks[event], t)
			}
		case key != nil && !isKeyCheck(t) && t.Internal != "" && event == onUpdate:
			sorted.referenced = append(sorted.referenced, key.ParentColumns...)
		default:
			if event&fired != 0 {
				sorted.firing = append(sorted.firing, t)
			}
			if event&onUpdate != 0 {
				sorted.otherUpdate = &facts.Triggers[i]
			}
		}
	}
	return sorted
}

func rechecksUniqueness(t catalog.Trigger) bool { return t.Internal == "unique_key_recheck" }

func uniqueTrigger(p *Plan) *reason.Decline {
	if i := slices.IndexFunc(p.triggers.firing, rechecksUniqueness); i >= 0 {
		return found("on " + p.facts.Relation(p.triggers.firing[i].Relation).String())
	}
	return nil
}

// symmetric reports whether an UPDATE checks exactly the keys that an INSERT does.
func (t triggers) symmetric() bool {
	constraints := func(event int) []uint32 {
		var oids []uint32
		for _, trigger := range t.checks[event] {
			oids = append(oids, trigger.Constraint)
		}
		slices.Sort(oids)
		return oids
	}
	return slices.Equal(constraints(onInsert), constraints(onUpdate))
}
