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
