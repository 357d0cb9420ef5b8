package checksql

import (
	"fmt"
	"slices"
	"strings"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/statement"
)

// Postgres neither checks nor locks a key that an update leaves as it was. So
// the hidden RETURNING of a load that updates has a flag for each key, which is
// true only if the key is certainly unchanged.

// UnchangedFlags is how many of the stored columns, at their end, are such flags.
func (r Returning) UnchangedFlags() int {
	if r.Load.Assigned == nil {
		return 0
	}
	return len(r.Rows.Keys)
}

// HasOldRow reports whether RETURNING's "old" is there, and means the target's old row.
func (r Returning) HasOldRow() bool {
	l := r.Load
	return l.Dialect.Major >= 18 && !l.HidesOld && r.Rows.Target.Name != "old"
}

// Identity returns the columns of a unique index that the load leaves alone, or nil.
func (r Returning) Identity() []string {
	unfit := func(name string) bool {
		column := r.Facts.Column(r.Rows.Target.OID, name)
		typ, known := resolveColumn(r.Facts, name, column.Type, column.Modifier)
		return !known || typ.schemaOID != 0 || r.Load.Assigned[name] && !r.Load.Restated[name] || r.Facts.Generated(name)
	}
	rewritesRows := func(t catalog.Trigger) bool {
		return t.Enabled != "D" && t.Type&catalog.OnUpdate != 0 && t.Type&catalog.Before != 0 && t.Type&catalog.ForEachRow != 0
	}
	if slices.ContainsFunc(r.Facts.Triggers, rewritesRows) {
		return nil
	}
	for _, index := range r.Facts.Indexes {
		if index.Relation == r.Rows.Target.OID && index.Unique && !slices.ContainsFunc(index.Columns, unfit) {
			return index.Columns
		}
	}
	return nil
}

// unchangedSQL is a key's flag, where the statement calls its target so.
//
// Without "old", a subquery sees the row as the statement found it. That is the
// version that the statement replaced only if its xmax is the new one's xmin.
func (r Returning) unchangedSQL(key *Key, target string) string {
	old := "old"
	if !r.HasOldRow() {
		old = "pgsluice_old"
	}
	var same []string
	for i, column := range key.Columns {
		name, compare := catalog.Identifier(r.Rows.Columns[column].Name), key.toItself[i]
		same = append(same, fmt.Sprintf("%s.%s%s %s %s.%[2]s%[6]s", old, name, compare.leftCast, compare.operator, target, compare.rightCast))
	}
	// Postgres checks a row of this transaction's again, since the update voids any check that is pending on it.
	switch {
	case key.Deferrable:
		same = append(same, "NOT "+ownRow(old))
	case !r.Rows.Target.Partitioned() || !r.HasOldRow(): // a partition's "old" has no xmin
		// No check is pending here, so a row counts as ours only if that is certain.
		same = append(same, fmt.Sprintf("NOT %s.xmin OPERATOR(pg_catalog.=) %s.xmin", old, target))
	}
	flag := strings.Join(same, " AND ")
	if r.HasOldRow() {
		return "(" + flag + ")"
	}
	var identical []string
	for _, name := range r.Identity() {
		identical = append(identical, fmt.Sprintf("%s.%s OPERATOR(pg_catalog.=) %s.%[2]s", old, catalog.Identifier(name), target))
	}
	flag = fmt.Sprintf("(SELECT %s AND %s.xmax OPERATOR(pg_catalog.=) %s.xmin FROM %s %[2]s WHERE %[5]s)",
		flag, old, target, r.Rows.Target.Scope(), strings.Join(identical, " AND "))
	if r.Load.Merges {
		return "CASE WHEN merge_action() OPERATOR(pg_catalog.=) 'UPDATE' THEN " + flag + " END"
	}
	if r.Load.Verb == statement.Insert { // an upsert locks the rows that it updates
		return "CASE WHEN NOT " + target + ".xmax OPERATOR(pg_catalog.=) '0'::pg_catalog.xid THEN " + flag + " END"
	}
	return flag
}
