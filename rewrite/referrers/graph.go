// Package referrers plans the work of Postgres's delete triggers: which keys lead
// from each table that may lose rows, and what the proxy may do along each. It is pure.
package referrers

import (
	"fmt"
	"maps"
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/checksql"
	"pgsluice/rewrite/reason"
)

// Graph is every table that a DELETE can reach.
type Graph struct {
	Root *Table
	// Keys are in the order of their Index.
	Keys []*Key

	facts      *catalog.Facts
	tables     map[uint32]*Table
	partitions map[uint32][]uint32
	triggers   map[uint32][]catalog.Trigger
	references map[uint32]*catalog.Reference
}

// Table is a table as one statement names it, so with its partitions.
type Table struct {
	*catalog.Relation
	// Returned lists the columns that some key references. If the table is partitioned, tableoid comes last.
	Returned []string
	Sets     []*Set

	tree     []*catalog.Relation
	followed bool
}

// Set is the values that a table's deleted rows had in some columns. The keys that reference those share it.
type Set struct {
	Places  []int // in Table.Returned
	Columns []checksql.Column
	// Leaves holds the partitions whose rows count, or is nil if all do.
	Leaves map[uint32]bool
	Keys   []*Key
}

// Key is a foreign key, as the partitions of its parent share it.
type Key struct {
	Index  int
	Name   string
	Action string
	Child  *Table
	Nulled []string // by SET NULL, or listed by SET DEFAULT
	// SQL is nil if the key's types are unknown to the proxy.
	SQL    *checksql.Children
	Search checksql.Search
	// Unindexed says that Postgres reads all of the child for each deleted row.
	Unindexed bool

	parent    *Table
	reference *catalog.Reference
	limit     Limit
}

// New follows the keys from the target of a DELETE.
func New(facts *catalog.Facts) *Graph {
	g := &Graph{
		facts: facts, tables: map[uint32]*Table{}, partitions: map[uint32][]uint32{},
		triggers: map[uint32][]catalog.Trigger{}, references: map[uint32]*catalog.Reference{},
	}
	for _, edge := range facts.ReachedPartitions {
		g.partitions[edge.Parent] = append(g.partitions[edge.Parent], edge.Child)
	}
	for _, t := range facts.ReachedTriggers {
		g.triggers[t.Relation] = append(g.triggers[t.Relation], t)
	}
	for i := range facts.References {
		g.references[facts.References[i].OID] = &facts.References[i]
	}
	g.Root = g.table(facts.Target.OID)
	g.follow(g.Root)
	for _, key := range g.Keys {
		key.limit = g.limitOf(key)
	}
	return g
}

// Version is a comment for a statement with a result. A pooler may keep that prepared under its text, which must then change along with its types.
func (g *Graph) Version() string { return " /* " + g.facts.Changeable.Value + " */" }

func (g *Graph) table(oid uint32) *Table {
	if t := g.tables[oid]; t != nil {
		return t
	}
	t := &Table{Relation: g.facts.Relation(oid)}
	t.tree = []*catalog.Relation{t.Relation}
	for i := 0; i < len(t.tree) && t.Partitioned(); i++ {
		for _, partition := range g.partitions[t.tree[i].OID] {
			t.tree = append(t.tree, g.facts.Relation(partition))
		}
	}
	g.tables[oid] = t
	return t
}

func (t *Table) leaves() []*catalog.Relation {
	return slices.DeleteFunc(slices.Clone(t.tree), (*catalog.Relation).Partitioned)
}

func (g *Graph) names(relation uint32, numbers []int) (names []string) {
	for _, number := range numbers {
		names = append(names, g.facts.ReachedColumn(relation, number).Name)
	}
	return names
}

// follow goes by the triggers of the tables that store rows, as Postgres does, and not by the constraints.
func (g *Graph) follow(t *Table) {
	if t.followed {
		return
	}
	t.followed = true
	var keys []*Key
	byDefinition, leavesOf, leaves := map[string]*Key{}, map[*Key]map[uint32]bool{}, t.leaves()
	for _, leaf := range leaves {
		for _, trigger := range g.triggers[leaf.OID] {
			if !trigger.ActsOnDelete() {
				continue
			}
			r := g.references[trigger.Constraint]
			definition := fmt.Sprintf("%#v", []any{r.Child, r.Columns, g.names(r.Parent, r.ParentColumns), r.Operators, r.Action, r.Nulled, r.Temporal})
			if byDefinition[definition] == nil {
				key := g.newKey(t, r)
				byDefinition[definition], leavesOf[key], keys = key, map[uint32]bool{}, append(keys, key)
			}
			leavesOf[byDefinition[definition]][leaf.OID] = true
		}
	}
	for _, key := range keys {
		if len(leavesOf[key]) == len(leaves) {
			leavesOf[key] = nil
		}
		t.add(key, leavesOf[key])
	}
	if t.Partitioned() && len(keys) > 0 {
		t.Returned = append(t.Returned, "tableoid")
	}
	for _, key := range keys {
		if key.Action == catalog.Cascade {
			g.follow(key.Child)
		}
	}
}

func (g *Graph) newKey(parent *Table, r *catalog.Reference) *Key {
	key := &Key{Index: len(g.Keys), Name: r.Name, Action: r.Action, Child: g.table(r.Child), SQL: checksql.NewChildren(g.facts, r), parent: parent, reference: r}
	columns, served := g.names(r.Child, r.Columns), false
	if key.Nulled = g.names(r.Child, r.Nulled); r.Action == catalog.SetNull && key.Nulled == nil {
		key.Nulled = columns
	}
	key.Unindexed = true
	for _, index := range g.facts.ReachedIndexes {
		column := g.facts.ReachedColumn(index.Relation, index.Number)
		if column != nil && slices.Contains(columns, column.Name) && key.Child.holds(index.Relation) {
			key.Unindexed, served = false, served || index.Plain && index.Collation == column.Collation
		}
	}
	switch {
	case key.SQL == nil:
	case key.Unindexed && key.SQL.Allows(checksql.ByBitmap):
		key.Search = checksql.ByBitmap
	case served && !key.Child.Partitioned() && key.SQL.Allows(checksql.ByIndex): // a join can prune partitions for each key
		key.Search = checksql.ByIndex
	}
	g.Keys = append(g.Keys, key)
	return key
}

func (t *Table) holds(oid uint32) bool {
	return slices.ContainsFunc(t.tree, func(r *catalog.Relation) bool { return r.OID == oid })
}

// add puts a key in the Set of its columns. One without SQL needs only to know whether there were rows, so has no columns.
func (t *Table) add(key *Key, leaves map[uint32]bool) {
	set := &Set{Leaves: leaves}
	if key.SQL != nil {
		set.Columns = key.SQL.Parents
	}
	for _, column := range set.Columns {
		if !slices.Contains(t.Returned, column.Name) {
			t.Returned = append(t.Returned, column.Name)
		}
		set.Places = append(set.Places, slices.Index(t.Returned, column.Name))
	}
	if i := slices.IndexFunc(t.Sets, func(s *Set) bool { return slices.Equal(s.Places, set.Places) && maps.Equal(s.Leaves, leaves) }); i >= 0 {
		set = t.Sets[i]
	} else {
		t.Sets = append(t.Sets, set)
	}
	set.Keys = append(set.Keys, key)
}

// Returning lists what a DELETE from the table must return for its Sets, which may need a row and no column.
func (t *Table) Returning() []string {
	if len(t.Returned) == 0 && len(t.Sets) > 0 {
		return []string{"tableoid"}
	}
	return t.Returned
}

// String names the key for a verdict.
func (key *Key) String() string { return key.Name + " on " + key.Child.String() }

func (key *Key) because(r *reason.Reason) *reason.Decline { return r.Because(key.String()) }
