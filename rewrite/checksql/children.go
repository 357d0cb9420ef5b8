package checksql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"pgsluice/internal/catalog"
)

// Children writes the SQL that reaches the rows which refer, by one key, to a set of deleted parents.
type Children struct {
	// Parents are the referenced columns. A statement takes one binary array for each.
	Parents []Column

	table   *catalog.Relation
	columns []string
	compare []comparison
	// indexable says that an index on the first column can serve its comparison.
	indexable bool
}

// Search is how a statement finds the children.
type Search uint8

const (
	// ByJoin leaves it to the planner, which sees the arrays.
	ByJoin Search = iota
	// ByIndex walks an index on the key's one column. Other scans must be disabled.
	ByIndex
	// ByBitmap takes one integer column's keys as their bounds and a bitmap, in place of an array.
	ByBitmap
)

// NewChildren returns nil if the proxy cannot compare the columns as Postgres does.
func NewChildren(facts *catalog.Facts, key *catalog.Reference) *Children {
	c := &Children{table: facts.Relation(key.Child)}
	for i, operator := range key.Operators {
		own, theirs := facts.ReachedColumn(key.Child, key.Columns[i]), facts.ReachedColumn(key.Parent, key.ParentColumns[i])
		child, childOK := resolveColumn(facts, own.Name, own.Type, -1)
		parent, parentOK := resolveColumn(facts, theirs.Name, theirs.Type, -1)
		compare, compareOK := resolveComparison(facts, operator, parent, child)
		// The operands change places, which these operators are known to allow.
		commutes := operator.Name == "=" && (operator.SchemaOID == catalog.SystemSchemaOID || operator.SchemaOID == parent.schemaOID)
		// Two types may sort differently, as timestamps do where the clocks change, and a join would then miss rows.
		if key.Temporal || !childOK || !parentOK || !compareOK || !commutes || !compare.oneToOne || !equateAlike(own, theirs) {
			return nil
		}
		c.indexable = len(key.Columns) == 1 && (compare.rightCast == "" || child.oid == pgtype.VarcharOID && operator.Right == pgtype.TextOID)
		if compare.rightCast == "" {
			compare.rightCast = "::" + child.name // a domain could have an operator of its own
		}
		c.Parents, c.columns, c.compare = append(c.Parents, parent), append(c.columns, "x."+catalog.Identifier(own.Name)+compare.rightCast), append(c.compare, compare)
	}
	return c
}

// Allows reports whether the key's types suit a Search.
func (c *Children) Allows(search Search) bool {
	switch search {
	case ByIndex:
		return c.indexable
	case ByBitmap:
		return len(c.columns) == 1 && c.compare[0].integers
	}
	return true
}

// Schemas returns those in which the SQL names a type or an operator. 0 stands for none.
func (c *Children) Schemas() (schemas []uint32) {
	for _, compare := range c.compare {
		schemas = append(schemas, compare.schemas...)
	}
	return schemas
}

// Textual reports whether the keys pass through encoding conversion.
func (c *Children) Textual() bool {
	return slices.ContainsFunc(c.Parents, func(column Column) bool { return column.Textual })
}

// ProbeSQL returns a row if there is a child.
func (c *Children) ProbeSQL(search Search) string {
	end := "LIMIT 1"
	if search == ByJoin { // a LIMIT would invite a plan that is quick only if there is one
		end = catalog.Qualified("HAVING @count(*) > 0")
	}
	return fmt.Sprintf("SELECT %s true FROM %s x WHERE %s %s", checkMark, c.table.Scope(), c.condition(search), end)
}

// NullSQL sets those columns of the children to NULL.
func (c *Children) NullSQL(search Search, columns []string) string {
	var assignments []string
	for _, name := range columns {
		assignments = append(assignments, catalog.Identifier(name)+" = NULL")
	}
	return fmt.Sprintf("UPDATE %s %s x SET %s WHERE %s", checkMark, c.table.Scope(), strings.Join(assignments, ", "), c.condition(search))
}

// LockSQL takes the table lock of NullSQL, or without columns that of DeleteSQL, and fires no trigger.
// The subquery keeps the planner from leaving out the partitions.
func (c *Children) LockSQL(nulled []string) string {
	write := "DELETE FROM " + c.table.Scope()
	if len(nulled) > 0 {
		write = "UPDATE " + c.table.Scope() + " SET " + catalog.Identifier(nulled[0]) + " = NULL"
	}
	return "EXPLAIN " + write + " WHERE (SELECT false)"
}

// DeleteSQL deletes the children, and returns those columns of each.
func (c *Children) DeleteSQL(search Search, returned []string) string {
	sql, separator := fmt.Sprintf("DELETE %s FROM %s x WHERE %s", checkMark, c.table.Scope(), c.condition(search)), " RETURNING "
	for _, name := range returned {
		sql, separator = sql+separator+"x."+catalog.Identifier(name), ", "
	}
	return sql
}

// The CASE keeps get_bit within the bitmap in whatever order a plan tests the conditions.
var bitmapTemplate = catalog.Qualified(`CASE WHEN %[1]s >= $1::@int8 AND %[1]s <= $2::@int8
	THEN @get_bit($3::@bytea, (%[1]s OPERATOR(@-) $1)::@int4) = 1 END`)

func (c *Children) condition(search Search) string {
	array := func(i int) string { return c.Parents[i].array(i+1, Binary) + c.compare[i].leftCast + "[]" }
	switch search {
	case ByBitmap:
		return fmt.Sprintf(bitmapTemplate, c.columns[0])
	case ByIndex: // the array is hidden from the planner, which would estimate each key
		return fmt.Sprintf("%s %s ANY((SELECT %s)%s[])", c.columns[0], c.compare[0].operator, array(0), c.compare[0].leftCast)
	}
	var arrays, aliases, conditions []string
	for i, column := range c.columns {
		arrays, aliases = append(arrays, "pg_catalog.unnest("+array(i)+")"), append(aliases, fmt.Sprint("k", i))
		conditions = append(conditions, fmt.Sprintf("u.k%d %s %s", i, c.compare[i].operator, column))
	}
	return fmt.Sprintf("EXISTS (SELECT FROM ROWS FROM (%s) AS u(%s) WHERE %s)", strings.Join(arrays, ", "), strings.Join(aliases, ", "), strings.Join(conditions, " AND "))
}
