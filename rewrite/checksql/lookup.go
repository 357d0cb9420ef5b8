package checksql

import (
	"fmt"
	"strings"

	"pgsluice/internal/catalog"
)

// Form is how a load's values reach the server again as array parameters.
type Form uint8

const (
	// Binary arrays have the column's own type.
	Binary Form = iota
	// CopyText is Binary, except that Opaque columns come as arrays of text for the server to parse.
	CopyText
)

// checkMark lets an administrator pick the proxy's lookups out of logs and statistics.
const checkMark = "/* pgsluice check */"

// array returns parameter n as an array of the column's values as they were
// stored: rounded, padded or trimmed by the type's modifier.
func (c *Column) array(n int, form Form) string {
	sent := c.name
	if form == CopyText && c.Class == Opaque {
		sent = "pg_catalog.text"
	}
	return fmt.Sprintf("$%d::%s[]::%s%s[]", n, sent, c.name, c.modifier)
}

func lockClause(skipLocked bool) string {
	if skipLocked {
		return "FOR KEY SHARE OF x SKIP LOCKED"
	}
	return "FOR KEY SHARE OF x"
}

// CountSQL locks the parents of an array of keys and counts them, or is "" if
// a count proves nothing. Each key matches at most one row, so a full count
// proves all present; a short one may only mean that two keys were equal.
// For a partitioned parent the array must be small: it costs the planner memory for each key and partition.
//
//	SELECT count(*) FROM (SELECT FROM ONLY parent x WHERE x.key = ANY($1) FOR KEY SHARE OF x)
func (key *Key) CountSQL(form Form, skipLocked bool) string {
	compare := key.toParent[0]
	if len(key.Columns) > 1 || !compare.oneToOne {
		return ""
	}
	column := &key.own[0]
	keys, arrayType := column.array(1, form), "::"+column.name+"[]"
	if compare.rightCast != "" {
		arrayType = compare.rightCast + "[]"
		keys += arrayType
	}
	if !key.Parent.Partitioned() {
		// Hidden from the planner, which would estimate each key. It must see them to prune partitions.
		keys = "(SELECT " + keys + ")" + arrayType
	}
	return fmt.Sprintf("SELECT %s pg_catalog.count(*) FROM (SELECT FROM %s x WHERE x.%s%s %s ANY(%s) %s) AS locked",
		checkMark, key.Parent.Scope(), catalog.Identifier(key.ParentColumns[0].Name), compare.leftCast, compare.operator, keys, lockClause(skipLocked))
}

// RangeSQL is CountSQL for integer keys that lie close together, given as their
// bounds and a bitmap; it is "" for any other key. One walk along the index, in
// each partition, replaces a descent for every key. It locks the same rows.
//
//	… WHERE x.key BETWEEN $1 AND $2 AND get_bit($3, x.key - $1) = 1 FOR KEY SHARE OF x
func (key *Key) RangeSQL(skipLocked bool) string {
	if len(key.Columns) > 1 || !key.toParent[0].integers {
		return ""
	}
	value := "x." + catalog.Identifier(key.ParentColumns[0].Name) + key.toParent[0].leftCast
	return fmt.Sprintf(rangeTemplate, checkMark, key.Parent.Scope(), value, lockClause(skipLocked))
}

// The CASE keeps get_bit within the bitmap in whatever order a plan tests the conditions.
var rangeTemplate = catalog.Qualified(`SELECT %s @count(*) FROM (SELECT FROM %s x WHERE %[3]s >= $1::@int8 AND %[3]s <= $2::@int8
	AND CASE WHEN %[3]s >= $1 AND %[3]s <= $2 THEN @get_bit($3::@bytea, (%[3]s OPERATOR(@-) $1)::@int4) = 1 END %[4]s) AS locked`)

// MissingSQL locks the parents of one array per column, and returns the
// positions, from 1, of the keys that have none.
//
//	SELECT n FROM unnest($1, …) WITH ORDINALITY u WHERE NOT EXISTS (SELECT FROM ONLY parent x WHERE … FOR KEY SHARE OF x)
func (key *Key) MissingSQL(form Form, skipLocked bool) string {
	return key.missingSQL(form, key.matches(0), skipLocked)
}

func (key *Key) missingSQL(form Form, conditions string, skipLocked bool) string {
	return fmt.Sprintf("SELECT %s u.n FROM %s WHERE NOT EXISTS (SELECT FROM %s x WHERE %s %s)",
		checkMark, key.keysAsRows(form), key.Parent.Scope(), conditions, lockClause(skipLocked))
}

// FirstMissSQL takes an array for each column of each key. Each position holds the values of one key, and NULL for the others.
// It locks their parents in turn, and stops at the first position that has none, or only NULLs, which it returns.
func FirstMissSQL(keys []*Key, form Form) string {
	all, cases := &Key{}, ""
	for _, key := range keys {
		cases += fmt.Sprintf(" WHEN u.k%d IS NOT NULL THEN NOT EXISTS (SELECT FROM %s x WHERE %s %s)",
			len(all.own), key.Parent.Scope(), key.matches(len(all.own)), lockClause(false))
		all.own = append(all.own, key.own...)
	}
	return fmt.Sprintf("SELECT %s u.n FROM %s WHERE CASE%s ELSE true END LIMIT 1", checkMark, all.keysAsRows(form), cases)
}

// matches is Postgres's own condition between the parent x and the key in u's columns from first on.
func (key *Key) matches(first int) string {
	var conditions []string
	for i, compare := range key.toParent {
		conditions = append(conditions, fmt.Sprintf("x.%s%s %s u.k%d%s",
			catalog.Identifier(key.ParentColumns[i].Name), compare.leftCast, compare.operator, first+i, compare.rightCast))
	}
	return strings.Join(conditions, " AND ")
}

// keysAsRows is a FROM item u, with the columns k0, k1, … out of one array each, and their position n.
func (key *Key) keysAsRows(form Form) string {
	var arrays, aliases []string
	for i, column := range key.own {
		arrays = append(arrays, "pg_catalog.unnest("+column.array(i+1, form)+")")
		aliases = append(aliases, fmt.Sprint("k", i))
	}
	return fmt.Sprintf("ROWS FROM (%s) WITH ORDINALITY AS u(%s, n)", strings.Join(arrays, ", "), strings.Join(aliases, ", "))
}
