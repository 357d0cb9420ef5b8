// Package checksql writes the SQL that collects a load's keys, looks up their parents and finds its rows again.
package checksql

import (
	"fmt"
	"slices"

	"pgsluice/internal/catalog"
)

// Key is one foreign key, as the partitions that have it share it.
type Key struct {
	Name       string
	Columns    []int // indexes into the Columns that ReadKeys returns
	Parent     *catalog.Relation
	MatchFull  bool
	Deferrable bool
	Deferred   bool // initially
	// Leaves holds the key's trigger on each table that stores rows.
	Leaves map[uint32]KeyTrigger

	ParentColumns []*catalog.Column
	Validated     bool
	Constraints   []uint32 // on the leaves

	own      []Column
	major    int
	pinned   []int // see rivalled
	toParent []comparison
	toItself []comparison
}

// KeyTrigger is a key's check on one table. A row's checks run in order of Name.
type KeyTrigger struct {
	Name, Constraint string
}

// KeySet is the keys of one table.
type KeySet struct {
	Keys    []*Key
	Columns []Column
	// Unchecked names the keys that are left out, because the proxy cannot check them.
	Unchecked []string
}

// ReadKeys turns check triggers into Keys, one for each distinct definition.
func ReadKeys(facts *catalog.Facts, major int, checks []catalog.Trigger, constraints map[uint32]*catalog.ForeignKey) (set KeySet) {
	byDefinition := map[string]*Key{}
	for _, t := range checks {
		fk := constraints[t.Constraint]
		definition := fmt.Sprintf("%#v", []any{fk.Parent, fk.Columns, fk.ParentColumns, fk.Operators, fk.MatchFull, fk.Deferrable, fk.Deferred})
		key := byDefinition[definition]
		if key == nil {
			var oddity string
			if key, oddity = set.newKey(facts, major, fk); key == nil {
				set.Unchecked = append(set.Unchecked, oddity)
				continue
			}
			byDefinition[definition] = key
			set.Keys = append(set.Keys, key)
		}
		// Of two identical keys on a table, the first to fire reports the error.
		if _, repeated := key.Leaves[t.Relation]; !repeated {
			key.Leaves[t.Relation] = KeyTrigger{Name: t.Name, Constraint: fk.Name}
		}
		key.Constraints = append(key.Constraints, fk.OID)
		key.Validated = key.Validated && fk.Validated
	}
	return set
}

// newKey returns nil, and says why, for a key that the proxy cannot check.
func (set *KeySet) newKey(facts *catalog.Facts, major int, fk *catalog.ForeignKey) (_ *Key, oddity string) {
	key := &Key{
		Name: fk.Name, Parent: facts.Relation(fk.Parent), MatchFull: fk.MatchFull, Deferrable: fk.Deferrable, Deferred: fk.Deferred,
		Leaves: map[uint32]KeyTrigger{}, Validated: true, major: major,
	}
	if fk.Temporal {
		return nil, fk.Name + " is temporal"
	}
	for i, name := range fk.Columns {
		own, theirs := facts.Column(facts.Target.OID, name), facts.Column(fk.Parent, fk.ParentColumns[i])
		child, childOK := resolveColumn(facts, name, own.Type, own.Modifier)
		parent, parentOK := resolveColumn(facts, theirs.Name, theirs.Type, theirs.Modifier)
		toParent, toParentOK := resolveComparison(facts, fk.Operators[i], parent, child)
		toItself, toItselfOK := resolveComparison(facts, fk.OwnOperators[i], child, child)
		if !childOK || !parentOK || !toParentOK || !toItselfOK {
			return nil, "column " + name + " of " + fk.Name
		}
		if !equateAlike(own, theirs) {
			return nil, "column " + name + " of " + fk.Name + " has another collation than its parent, and one is nondeterministic"
		}
		child.number, child.loose = own.Number, len(own.Nondeterministic) > 0
		toParent.oneToOne = toParent.oneToOne && !child.loose
		column := slices.IndexFunc(set.Columns, func(c Column) bool { return c.Name == name })
		if column < 0 {
			column, set.Columns = len(set.Columns), append(set.Columns, child)
		}
		key.Columns, key.ParentColumns = append(key.Columns, column), append(key.ParentColumns, theirs)
		key.own = append(key.own, child)
		key.toParent, key.toItself = append(key.toParent, toParent), append(key.toItself, toItself)
	}
	key.pinned = key.rivalled(facts.Indexes)
	return key, ""
}

// SharesConstraint reports whether both stand for some one constraint.
func (key *Key) SharesConstraint(other *Key) bool {
	return slices.ContainsFunc(key.Constraints, func(oid uint32) bool { return slices.Contains(other.Constraints, oid) })
}

// Gone reports that a revised Plan has no rows under this key.
func (key *Key) Gone() bool { return len(key.Leaves) == 0 }

// Definition is equal for two keys of one table if the same values satisfy both, whatever anything is called.
func (key *Key) Definition() string {
	parts := []any{key.Parent.OID, key.MatchFull, key.Deferrable, key.Deferred}
	for i, c := range key.own {
		parts = append(parts, c.number, c.oid, c.modifier, key.ParentColumns[i].Number)
	}
	return fmt.Sprint(parts...)
}

// Schemas returns those in which the key's SQL names a type or an operator. 0 stands for none.
func (key *Key) Schemas() (schemas []uint32) {
	for _, c := range slices.Concat(key.toParent, key.toItself) {
		schemas = append(schemas, c.schemas...)
	}
	return schemas
}

// equateAlike reports whether the same strings are equal under every collation that Postgres might compare two columns by.
func equateAlike(a, b *catalog.Column) bool {
	differs := func(collation uint32) bool { return collation != a.Collation || collation != b.Collation }
	return !slices.ContainsFunc(slices.Concat(a.Nondeterministic, b.Nondeterministic), differs)
}
