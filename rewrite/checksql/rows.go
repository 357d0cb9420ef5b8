package checksql

import (
	"fmt"
	"strings"

	"pgsluice/internal/catalog"
)

// Rows finds again the rows that a load has stored.
type Rows struct {
	Target  *catalog.Relation
	Columns []Column
	Keys    []*Key
	// HandBackColumn is what a hand-back assigns to itself.
	HandBackColumn *catalog.Column
}

// stored names a row's keys and place: the Columns, ctid, and tableoid if there are partitions.
func (r Rows) stored(alias string) (list []string) {
	for _, column := range r.Columns {
		list = append(list, alias+"."+catalog.Identifier(column.Name))
	}
	if list = append(list, alias+".ctid"); r.Target.Partitioned() {
		list = append(list, alias+".tableoid")
	}
	return list
}

// ownRow is a condition that holds if this transaction wrote the row version.
//
// age() rules out older transactions cheaply, but not later ones. Of the rows
// that we can see, only ours have a writer that is still in progress.
func ownRow(alias string) string {
	id := `(@txid_current() OPERATOR(@+) ((` + alias + `.xmin::@text::@int8 OPERATOR(@-) @txid_current()) & 4294967295))`
	return catalog.Qualified(`CASE WHEN @age(` + alias + `.xmin) > 0 THEN false
		WHEN ` + id + ` >= @txid_snapshot_xmax(@txid_current_snapshot()) THEN true ELSE @txid_status(` + id + `) = 'in progress' END`)
}

func (r Rows) selectStored() string {
	return "SELECT " + strings.Join(r.stored("c"), ", ") + " FROM " + r.Target.Scope() + " c WHERE "
}

// justWritten is a condition that holds for the rows of the statement that has just
// run, and for earlier ones of the savepoints still open. A backend locks each of their ids.
func justWritten(alias string) string {
	return catalog.Qualified(alias + `.xmin = ANY(ARRAY(SELECT transactionid FROM @pg_lock_status()
		WHERE pid = @pg_backend_pid() AND mode = 'ExclusiveLock' AND transactionid IS NOT NULL))`)
}

// ReadBackSQL returns the stored columns of the rows of the statement that has just run.
// They are not locked yet, and an xmax of 0 also shows that cmin has not been overwritten.
func (r Rows) ReadBackSQL() string {
	untouched := func(alias string) string {
		return justWritten(alias) + catalog.Qualified(" AND "+alias+".xmax = '0'::@xid")
	}
	return r.selectStored() + untouched("c") + catalog.Qualified(" AND c.cmin::@text::@int8 = (SELECT @max(l.cmin::@text::@int8) FROM ") +
		r.Target.Scope() + " l WHERE " + untouched("l") + ")"
}

// LocateSQL returns the stored columns of a row of this transaction's whose keys are known. Its parameters are
// arrays of one value for each column that is not null. A fromPage above 0
// skips the pages before it.
func (r Rows) LocateSQL(form Form, values [][]byte, fromPage int64) string {
	sql, parameters := r.selectStored()+justWritten("c"), 0
	for i := range r.Columns {
		column := &r.Columns[i]
		sql += " AND c." + catalog.Identifier(column.Name)
		if values[i] == nil {
			sql += " IS NULL"
			continue
		}
		parameters++
		compare := r.ownComparison(i)
		sql += fmt.Sprintf("%s %s (%s)[1]%s", compare.leftCast, compare.operator, column.array(parameters, form), compare.rightCast)
	}
	if fromPage > 0 {
		sql += fmt.Sprintf(" AND c.ctid OPERATOR(pg_catalog.>=) '(%d,0)'::pg_catalog.tid", fromPage)
	}
	return sql + " LIMIT 1"
}

func (r Rows) ownComparison(column int) comparison {
	for _, key := range r.Keys {
		for i, used := range key.Columns {
			if used == column {
				return key.toItself[i]
			}
		}
	}
	panic("a column belongs to no key")
}

// DescribeSQL returns a key, given as arrays of one value, as the server prints
// it, and whether the role may see it in an error about that table.
func (r Rows) DescribeSQL(key *Key, leaf uint32) string {
	var values, visible []string
	for i, column := range key.Columns {
		values = append(values, "("+r.Columns[column].array(i+1, Binary)+")[1]")
		visible = append(visible, fmt.Sprintf("pg_catalog.has_column_privilege(%d::pg_catalog.oid, %s, 'SELECT')", leaf, catalog.Literal(r.Columns[column].Name)))
	}
	return "SELECT pg_catalog.concat_ws(', ', " + strings.Join(values, ", ") + "), " + strings.Join(visible, " AND ")
}
