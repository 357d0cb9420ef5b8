package rewrite

import (
	"fmt"
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/checksql"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// Relookup is the Lookup for reading the Plan's facts again, whatever its target is called by then.
func (p *Plan) Relookup() catalog.Lookup {
	lookup := p.load.Lookup
	lookup.Target = p.Target.OID
	return lookup
}

// Revise judges a running load again, after its fingerprint has changed. It returns
// nil unless the load would still be admitted, and has collected every key that
// its rows need. Only the written partitions count. The Keys and Columns keep their places.
func (p *Plan) Revise(facts *catalog.Facts, written map[uint32]bool) *Plan {
	if facts.Target == nil || facts.CodeReplacedSince(p.facts) {
		return nil
	}
	for _, r := range facts.Relations {
		if r.Named && r.Name == p.load.Lookup.Table && r.OID != p.Target.OID && written[r.OID] {
			return nil // the target's name has come to mean this one
		}
	}
	next := draft(p.load, facts.Within(written))
	if firstObstacle(next, reason.NoForeignKeys) != nil {
		return nil
	}
	for _, key := range next.Keys {
		i := p.counterpart(next, key)
		if i < 0 {
			return nil
		}
		for leaf := range key.Leaves {
			if _, collected := p.Keys[i].Leaves[leaf]; p.Uneven && !collected {
				return nil
			}
		}
	}
	return p.renamedAs(next)
}

// ReviseStored is Revise for rows that were stored safely some time ago, when
// all that matters is where they and their parents are now.
func (p *Plan) ReviseStored(facts *catalog.Facts) *Plan {
	next := draft(p.load, facts)
	for _, key := range next.Keys {
		// ALTER CONSTRAINT does not change what is owed already.
		if i := slices.IndexFunc(p.Keys, key.SharesConstraint); i >= 0 {
			key.Deferrable, key.Deferred = p.Keys[i].Deferrable, p.Keys[i].Deferred
		}
	}
	revised := p.renamedAs(next)
	for i, key := range p.Keys {
		remains := func(fk catalog.ForeignKey) bool { return slices.Contains(key.Constraints, fk.OID) }
		if revised.Keys[i].Gone() && slices.ContainsFunc(facts.ForeignKeys, remains) {
			return nil
		}
	}
	if managedTable(next) != nil {
		return nil
	}
	return revised
}

// Definition is equal for two Plans' keys if the same values satisfy both, whatever anything is called.
func (p *Plan) Definition(key *checksql.Key) string {
	return fmt.Sprint(p.Target.OID, " ", key.Definition())
}

func (p *Plan) counterpart(other *Plan, key *checksql.Key) int {
	return slices.IndexFunc(p.Keys, func(own *checksql.Key) bool { return p.Definition(own) == other.Definition(key) })
}

// renamedAs returns p under the names, and with the leaves, of a newer draft.
func (p *Plan) renamedAs(next *Plan) *Plan {
	revised := *p
	revised.Target, revised.facts, revised.handBackColumn = next.Target, next.facts, next.handBackColumn
	revised.Columns, revised.Keys = slices.Clone(p.Columns), slices.Clone(p.Keys)
	for i, key := range p.Keys {
		gone := *key
		gone.Leaves = nil
		revised.Keys[i] = &gone
	}
	for _, key := range next.Keys {
		if i := p.counterpart(next, key); i >= 0 {
			renamed := *key
			renamed.Columns, revised.Keys[i] = p.Keys[i].Columns, &renamed
			for j, column := range key.Columns {
				revised.Columns[renamed.Columns[j]] = next.Columns[column]
			}
		}
	}
	return &revised
}

// Only returns a Plan for checking some of p's keys, long after its load. They keep their order.
func (p *Plan) Only(keep func(*checksql.Key) bool) *Plan {
	only := *p
	only.Copy, only.Keys, only.Columns = nil, nil, nil
	only.load = &statement.Load{Verb: statement.Insert, Dialect: p.load.Dialect, Lookup: catalog.Lookup{Major: p.load.Lookup.Major, Table: p.Target.Name}}
	if p.load.Verb == statement.Update {
		only.load.Verb = statement.Update
	}
	for _, key := range p.Keys {
		if !keep(key) {
			continue
		}
		kept := *key
		kept.Columns = nil
		for _, column := range key.Columns {
			at := slices.Index(only.Columns, p.Columns[column])
			if at < 0 {
				at, only.Columns = len(only.Columns), append(only.Columns, p.Columns[column])
			}
			kept.Columns = append(kept.Columns, at)
		}
		only.Keys = append(only.Keys, &kept)
	}
	return &only
}
