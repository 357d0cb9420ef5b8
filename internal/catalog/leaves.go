package catalog

import (
	"slices"
	"strconv"
)

// twoLevelsSQL is a scalar subquery that counts the tables in the first two levels under a table.
// Its array holds only partitioned tables, because a sequential scan walks the array for each row.
func twoLevelsSQL(oidSQL string) string {
	return `(WITH top AS (SELECT inhrelid FROM @pg_inherits WHERE inhparent = (` + oidSQL + `))
		SELECT (SELECT @count(*) FROM top) OPERATOR(@+) (SELECT @count(*) FROM @pg_inherits
			WHERE inhparent = ANY(ARRAY(SELECT partrelid FROM @pg_partitioned_table INTERSECT SELECT inhrelid FROM top))))`
}

// WrittenTables returns the tables that the transaction has locked for writing. It has stored no row in any other.
func WrittenTables(q Querier) (map[uint32]bool, error) {
	rows, err := q.Query(Qualified(`SELECT relation FROM @pg_lock_status()
		WHERE pid = @pg_backend_pid() AND locktype = 'relation' AND mode = 'RowExclusiveLock'`))
	written := map[uint32]bool{}
	for _, row := range rows {
		oid, _ := strconv.ParseUint(string(row[0]), 10, 32)
		written[uint32(oid)] = true
	}
	return written, err
}

// Within returns the facts as if the target had only those partitions.
func (f *Facts) Within(kept map[uint32]bool) *Facts {
	dropped := map[uint32]bool{}
	for _, oid := range f.Tree {
		dropped[oid] = !kept[oid] && oid != f.Target.OID
	}
	within := *f
	within.Tree = slices.DeleteFunc(slices.Clone(f.Tree), func(oid uint32) bool { return dropped[oid] })
	within.Triggers = slices.DeleteFunc(slices.Clone(f.Triggers), func(t Trigger) bool { return dropped[t.Relation] })
	within.ForeignKeys = slices.DeleteFunc(slices.Clone(f.ForeignKeys), func(key ForeignKey) bool { return dropped[key.Child] })
	within.Expressions = slices.DeleteFunc(slices.Clone(f.Expressions), func(e Expression) bool { return dropped[e.Owner] })
	return &within
}
