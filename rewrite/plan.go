// Package rewrite decides whether a statement can be accelerated, and how. It
// is pure: a statement and table facts go in; a plan or a reason to decline comes out.
package rewrite

import (
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/checksql"
	"pgsluice/rewrite/reach"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/referrers"
	"pgsluice/rewrite/statement"
)

// Plan is how to check a load's keys, provided that Admit agrees at the time.
type Plan struct {
	Target  *catalog.Relation
	Columns []checksql.Column
	Keys    []*checksql.Key
	Copy    *statement.CopyPlan // nil unless the load is a COPY
	// Referrers is nil unless the load is a DELETE.
	Referrers *referrers.Graph
	// Uneven reports that some partitions lack some keys.
	Uneven bool
	// Serializable says that every read can fail this transaction or another. The check then reads nothing of the target, and each parent as Postgres would.
	Serializable bool

	load     *statement.Load
	facts    *catalog.Facts
	triggers triggers
	// unchecked names the keys that are left out of Keys, because the proxy cannot check them.
	unchecked []string
	// handBackColumn is what a hand-back assigns to itself, or nil if the table rules one out.
	handBackColumn *catalog.Column
}

// draft works out what a load would involve. It judges nothing: the rules read the result.
func draft(l *statement.Load, facts *catalog.Facts) *Plan {
	if l.Verb == statement.Delete {
		return draftDelete(l, facts)
	}
	p := &Plan{Target: facts.Target, load: l, facts: facts}
	constraints := map[uint32]*catalog.ForeignKey{}
	for i := range facts.ForeignKeys {
		constraints[facts.ForeignKeys[i].OID] = &facts.ForeignKeys[i]
	}
	p.triggers = sortTriggers(l, facts, constraints)
	event := l.Events() & (onInsert | onUpdate)
	if event == onInsert|onUpdate { // riskyUpdate sees to it that both have the same keys
		event = onInsert
	}
	set := checksql.ReadKeys(facts, l.Dialect.Major, p.triggers.checks[event], constraints)
	p.Keys, p.Columns, p.unchecked = set.Keys, set.Columns, set.Unchecked
	leaves := len(slices.DeleteFunc(p.tree(), (*catalog.Relation).Partitioned))
	p.Uneven = slices.ContainsFunc(p.Keys, func(key *checksql.Key) bool { return len(key.Leaves) < leaves })
	if l.Verb == statement.Copy {
		var names []string
		for _, column := range p.Columns {
			names = append(names, column.Name)
		}
		p.Copy = l.PlanCopy(facts, names)
	}
	p.handBackColumn = findHandBackColumn(p)
	return p
}

// RowKeys counts the keys that Postgres checks for one row, and those among them whose parent is partitioned.
type RowKeys struct{ All, Partitioned int }

// KeysPerRow returns those of a load's rows, if none is null or set to what it was.
func KeysPerRow(l *statement.Load, facts *catalog.Facts) (most RowKeys) {
	parents := map[uint32]*catalog.Relation{}
	for _, key := range facts.ForeignKeys {
		if l.Verb != statement.Update || slices.ContainsFunc(key.Columns, func(name string) bool { return l.Assigned[name] }) {
			parents[key.OID] = facts.Relation(key.Parent)
		}
	}
	byLeaf := map[uint32]RowKeys{}
	for _, t := range facts.Triggers {
		if parent, inPlay := parents[t.Constraint]; inPlay && t.Internal == "RI_FKey_check_ins" && t.Enabled != "D" {
			keys := byLeaf[t.Relation]
			if keys.All++; parent != nil && parent.Partitioned() {
				keys.Partitioned++
			}
			if byLeaf[t.Relation] = keys; keys.All > most.All {
				most = keys
			}
		}
	}
	return most
}

// Rows returns the SQL that finds the load's rows again.
func (p *Plan) Rows() checksql.Rows {
	return checksql.Rows{Target: p.Target, Columns: p.Columns, Keys: p.Keys, HandBackColumn: p.handBackColumn}
}

// Returning returns the load's hidden RETURNING.
func (p *Plan) Returning() checksql.Returning {
	return checksql.Returning{Rows: p.Rows(), Load: p.load, Facts: p.facts}
}

func (p *Plan) code() reach.Code {
	return reach.Code{Load: p.load, Facts: p.facts, Triggers: p.triggers.firing}
}

// HasSources reports whether the load may read a table other than its target.
func (p *Plan) HasSources() bool { return len(p.facts.Sources) > 0 }

// Leaf returns a table of the target's tree, or nil.
func (p *Plan) Leaf(oid uint32) *catalog.Relation { return p.facts.Relation(oid) }

func (p *Plan) tree() []*catalog.Relation {
	tables := make([]*catalog.Relation, len(p.facts.Tree))
	for i, oid := range p.facts.Tree {
		tables[i] = p.facts.Relation(oid)
	}
	return tables
}

// findHandBackColumn returns a column such that assigning it to itself makes
// Postgres run a row's key checks and nothing else.
func findHandBackColumn(p *Plan) *catalog.Column {
	if p.triggers.otherUpdate != nil || rewriteRule(p) != nil || !p.triggers.symmetric() || p.code().RecheckMayRaise() {
		return nil
	}
	if p.facts.Publishes {
		lacksIdentity := func(r *catalog.Relation) bool { return !r.Partitioned() && !r.ReplicaIdentity }
		generated := func(e catalog.Expression) bool { return e.Kind == "generated column" }
		if p.facts.PublishesPartial || slices.ContainsFunc(p.tree(), lacksIdentity) ||
			p.load.Dialect.Major >= 18 && slices.ContainsFunc(p.facts.Expressions, generated) {
			return nil
		}
	}
	for _, key := range p.Columns {
		if column := p.facts.Column(p.Target.OID, key.Name); !p.facts.Generated(key.Name) && !column.AlwaysIdentity {
			return column
		}
	}
	return nil
}

// Shareable reports whether several statements may be checked as one. They may
// not if a later one could supply a parent that an earlier one lacked.
func (p *Plan) Shareable() *reason.Decline {
	if p.Serializable { // where one failed, the others would have read and written more, or less, than Postgres's
		return reason.SerializableRead.Because("several statements would share a check")
	}
	for _, key := range p.Keys {
		if slices.Contains(p.facts.Tree, key.Parent.OID) || slices.Contains(p.facts.Ancestors, key.Parent.OID) {
			return reason.PipelineOrder.Because(key.Name + " references the table itself")
		}
	}
	return p.load.Shareable()
}
