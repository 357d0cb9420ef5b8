package rewrite

import (
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// riskyUpdate admits an update only if checking every stored row is all that
// Postgres's triggers could have done, and cannot fault a row that they would skip.
func riskyUpdate(p *Plan) *reason.Decline {
	if p.load.Assigned == nil && !p.load.Merges {
		return nil
	}
	isParent := func(edge catalog.Inheritance) bool { return edge.Parent == p.Target.OID }
	if !p.Target.Partitioned() && slices.ContainsFunc(p.facts.Inheritance, isParent) {
		return reason.InheritedUpdate.Because(p.Target.String())
	}
	if p.load.Assigned == nil {
		return nil
	}
	mayChange := func(name string) bool {
		column := p.facts.Column(p.Target.OID, name)
		return column == nil || p.load.Assigned[name] || p.facts.Generated(name)
	}
	for _, key := range p.Keys {
		if !key.Validated {
			return reason.NotValid.Because(key.Name)
		}
	}
	computed := func(name string) bool { return name == "" || p.facts.Generated(name) }
	if i := slices.IndexFunc(p.triggers.referenced, computed); i >= 0 {
		return reason.GeneratedReferenced.Because("column " + p.triggers.referenced[i])
	}
	if i := slices.IndexFunc(p.triggers.referenced, mayChange); i >= 0 {
		return reason.SetsReferenced.Because("column " + p.triggers.referenced[i])
	}
	for _, table := range p.tree() {
		if slices.ContainsFunc(table.PartitionKey, computed) {
			return reason.ComputedPartitionKey.Because(table.String())
		}
		if i := slices.IndexFunc(table.PartitionKey, mayChange); i >= 0 {
			return reason.SetsPartitionKey.Because("column " + table.PartitionKey[i] + " of " + table.String())
		}
	}
	if !p.triggers.symmetric() {
		return reason.PartlyEnabled.Because("")
	}
	return nil
}

// changesReferencedKey goes before the rule on having no keys, since Postgres then has work for other tables' keys.
func changesReferencedKey(p *Plan) *reason.Decline {
	return AdmitAssigned(p.load, p.triggers.referenced)
}

// AdmitAssigned declines a load that may change one of the columns that keys refer to.
func AdmitAssigned(l *statement.Load, referenced []string) *reason.Decline {
	if i := slices.IndexFunc(referenced, func(name string) bool { return l.Assigned[name] && !l.Restated[name] }); i >= 0 {
		return reason.SetsReferenced.Because("column " + referenced[i])
	}
	return nil
}

// triggerHidesOldRows is the case of hiddenOldRows that no primary key cures. A trigger that must go in any case is left to otherTrigger.
func triggerHidesOldRows(p *Plan) *reason.Decline {
	if p.load.Assigned == nil || p.load.Dialect.Major >= 18 {
		return nil
	}
	i := slices.IndexFunc(p.triggers.firing, func(t catalog.Trigger) bool {
		return t.Type&(beforeEachRow|onUpdate) == beforeEachRow|onUpdate && triggerObstacle(p, t) == ""
	})
	if i < 0 {
		return nil
	}
	t := p.triggers.firing[i]
	table := p.facts.Relation(t.Relation)
	return &reason.Decline{Detail: t.Name + " on " + table.String(), SQL: alterTrigger(table, t, "DISABLE"), Risk: disablingRisk}
}

// hiddenOldRows applies if the load could not tell which keys it has changed.
func hiddenOldRows(p *Plan) *reason.Decline {
	routed := p.load.Verb == statement.Insert && p.Target.Partitioned() // such rows have no xmin in RETURNING
	switch {
	case p.load.Assigned == nil:
	case len(p.Keys) > maxFlags:
		return found("the table has too many keys")
	case p.Target.Partitioned() && p.deferrableKey() != nil:
		return found("the table is partitioned, and " + p.deferrableKey().Name + " is deferrable")
	case p.Returning().HasOldRow():
	case routed || len(p.facts.Tree) > maxProbedTables:
		return found("the old rows of a partitioned table cannot be seen")
	case p.Returning().Identity() == nil:
		return found("no unique index that SET leaves alone shows the old rows")
	}
	return nil
}

const (
	// maxFlags is how many keys an updating load may have.
	maxFlags = 64
	// maxProbedTables bounds a tree whose old rows are looked up one by one, since that locks all of it.
	maxProbedTables = 32
)
