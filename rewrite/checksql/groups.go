package checksql

import (
	"fmt"
	"slices"
	"strings"

	"pgsluice/internal/catalog"
)

// A lookup that spans a whole partitioned parent pays, for each key, a little
// for every partition. Past maxSpanned partitions it is cheaper to sort the keys
// into groups, and let the planner prune for each. Grouping decides only speed:
// a key in the wrong group is still found, or is looked for again.
const maxSpanned = 100

// Grouping says how to bring together the keys whose parents share a partition.
type Grouping struct {
	// SQL returns the position of each key from 1, its values in binary, and then a hash for each partition column.
	SQL string
	// Modulus is that of hash partitions. For any others there are no hashes, and the keys come in the partitions' order.
	Modulus uint64
	Size    int // the most keys in one lookup
	// Counted says that a group should go to CountSQL first.
	Counted bool
}

// HashOffset is what hash_array_extended adds to the hash of its only element.
const HashOffset = 31

// partitionSeed is Postgres's HASH_PARTITION_SEED.
const partitionSeed = 0x7A5B22367996DCFD

// partitionColumns returns the places in the key of the parent's partition key, which a unique index always holds.
func (key *Key) partitionColumns() (places []int) {
	for _, name := range key.Parent.PartitionKey {
		at := slices.IndexFunc(key.ParentColumns, func(c *catalog.Column) bool { return c.Name == name })
		if at < 0 || !key.toParent[at].builtin() {
			return nil
		}
		places = append(places, at)
	}
	return places
}

func (c comparison) builtin() bool { return c.schemas[0] == catalog.SystemSchemaOID }

// Grouping returns nil unless the key's parent has many partitions.
func (key *Key) Grouping(form Form) *Grouping {
	places := key.partitionColumns()
	parent, hashed := key.Parent, key.Parent.Strategy == "h"
	if parent.Subpartitions <= maxSpanned || places == nil || hashed && parent.Subpartitions > parent.Partitions {
		return nil
	}
	isText := func(at int) bool { return key.own[at].Textual }
	if hashed && key.major < 14 && slices.ContainsFunc(places, isText) {
		return nil // hash_array_extended fails for want of a collation on early releases of these majors
	}
	list := []string{"u.n"}
	for i := range key.Columns {
		list = append(list, fmt.Sprint("u.k", i))
	}
	g, order := &Grouping{Size: 128 * parent.Subpartitions / parent.Partitions}, fmt.Sprintf(" ORDER BY u.k%d", places[0])
	g.Counted = parent.Subpartitions == parent.Partitions && key.CountSQL(Binary, false) != "" // so that a group is small
	if hashed {
		g.Size, g.Modulus, order = 64, uint64(parent.Partitions), ""
		if g.Counted { // GroupSQL sorts its array again for each key
			g.Size = 256
		}
		for _, at := range places {
			list = append(list, fmt.Sprintf("pg_catalog.hash_array_extended(ARRAY[u.k%d%s], %d)", at, key.toParent[at].rightCast, partitionSeed))
		}
	}
	g.SQL = "SELECT " + strings.Join(list, ", ") + " FROM " + key.keysAsRows(form) + order
	return g
}

// GroupSQL is MissingSQL for a small group in binary form, which it shows to the planner.
func (key *Key) GroupSQL(skipLocked bool) string {
	conditions := key.matches(0)
	for _, at := range key.partitionColumns() {
		compare := key.toParent[at]
		column := "x." + catalog.Identifier(key.ParentColumns[at].Name) + compare.leftCast
		keys := key.own[at].array(at+1, Binary)
		if compare.rightCast != "" {
			keys += compare.rightCast + "[]"
		}
		if key.Parent.Strategy == "h" {
			conditions += fmt.Sprintf(" AND %s %s ANY(%s)", column, compare.operator, keys)
			continue
		}
		conditions += fmt.Sprintf(betweenEndsSQL, column, keys)
		break
	}
	return key.missingSQL(Binary, conditions, skipLocked)
}

var betweenEndsSQL = catalog.Qualified(` AND %[1]s >= (%[2]s)[1] AND %[1]s <= (%[2]s)[@cardinality(%[2]s)]`)

// rivalled returns the places in the key of its unique index's columns, if the
// planner could prefer another index that has only some of them. It does when it has no statistics.
func (key *Key) rivalled(indexes []catalog.Index) (places []int) {
	place := func(name string) int {
		return slices.IndexFunc(key.ParentColumns, func(c *catalog.Column) bool { return c.Name == name })
	}
	outside := func(name string) bool { return place(name) < 0 }
	if key.Parent.Partitioned() || slices.ContainsFunc(key.toParent, func(c comparison) bool { return !c.builtin() }) {
		return nil
	}
	hasRival := false
	for _, index := range indexes {
		switch {
		case index.Relation != key.Parent.OID:
		case !index.Unique || len(index.Columns) != len(key.Columns) || slices.ContainsFunc(index.Columns, outside):
			hasRival = hasRival || slices.ContainsFunc(index.Columns, func(name string) bool { return !outside(name) })
		case places == nil:
			for _, name := range index.Columns {
				places = append(places, place(name))
			}
		}
	}
	if !hasRival {
		return nil
	}
	return places
}

// Pinned reports whether there is a PinnedSQL.
func (key *Key) Pinned() bool { return key.pinned != nil }

// PinnedSQL is MissingSQL in a form that only the key's own index can serve, or
// "" if there is no need. It needs SELECT on the whole parent.
//
//	… WHERE x.ctid = (SELECT ctid FROM parent WHERE (a, b) >= (k0, k1) ORDER BY a, b LIMIT 1) AND (x.a = k0 AND x.b = k1) IS TRUE
func (key *Key) PinnedSQL(form Form, skipLocked bool) string {
	var columns, values []string
	for _, at := range key.pinned {
		columns = append(columns, "y."+catalog.Identifier(key.ParentColumns[at].Name)+key.toParent[at].leftCast)
		values = append(values, fmt.Sprintf("u.k%d%s", at, key.toParent[at].rightCast))
	}
	if columns == nil {
		return ""
	}
	return key.missingSQL(form, fmt.Sprintf(pinnedSQL, key.Parent.Scope(), strings.Join(columns, ", "), strings.Join(values, ", "), key.matches(0)), skipLocked)
}

var pinnedSQL = catalog.Qualified(`x.ctid = (SELECT y.ctid FROM %s y WHERE (%s) >= (%s) ORDER BY %[2]s LIMIT 1) AND (%[4]s) IS TRUE`)
