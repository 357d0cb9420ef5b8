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
func (r Returning) unchangedSQL(key *Key, target string) string {
	if r.HasOldRow() {
		return "(" + r.sameKey(key, "old", target) + " AND NOT " + r.writtenBefore(key, "old", target) + ")"
	}
	flag := r.probedFlag(key, target)
	if r.Load.Merges {
		return "CASE WHEN merge_action() OPERATOR(pg_catalog.=) 'UPDATE' THEN " + flag + " END"
	}
	if r.Load.Verb == statement.Insert { // an upsert locks the rows that it updates
		return "CASE WHEN NOT " + target + ".xmax OPERATOR(pg_catalog.=) '0'::pg_catalog.xid THEN " + flag + " END"
	}
	return flag
}

// probedFlag does without "old". A subquery sees the row as the statement found it, and that is
// the version that the statement replaced only if its xmax is the new one's xmin.
func (r Returning) probedFlag(key *Key, target string) string {
	const old = "pgsluice_old"
	var identical []string
	for _, name := range r.Identity() {
		identical = append(identical, fmt.Sprintf("%s.%s OPERATOR(pg_catalog.=) %s.%[2]s", old, catalog.Identifier(name), target))
	}
	from, own := " FROM "+r.Rows.Target.Scope()+" "+old+" WHERE "+strings.Join(identical, " AND "), r.writtenBefore(key, old, target)
	mayChange := func(c Column) bool { return r.Load.Assigned[c.Name] || r.Facts.Generated(c.Name) }
	if !slices.ContainsFunc(key.own, mayChange) { // then it does not matter which version was replaced
		return "(SELECT (" + own + ") IS FALSE" + from + ") IS NOT FALSE"
	}
	return fmt.Sprintf("(SELECT %s AND NOT %s AND %s.xmax OPERATOR(pg_catalog.=) %s.xmin%s)", r.sameKey(key, old, target), own, old, target, from)
}

func (r Returning) sameKey(key *Key, old, target string) string {
	var same []string
	for i, column := range key.own {
		compare, collation := key.toItself[i], ""
		if column.loose && key.major < 18 { // Postgres then compares the bytes
			collation = ` COLLATE pg_catalog."C"`
		}
		same = append(same, fmt.Sprintf("%s.%s%s %s %s.%[2]s%[6]s%[7]s",
			old, catalog.Identifier(column.Name), compare.leftCast, compare.operator, target, compare.rightCast, collation))
	}
	return strings.Join(same, " AND ")
}

// writtenBefore holds if this transaction wrote the old row. Postgres then checks the key again, since the update voids any pending check.
//
// Asking for the status of an id that is yet to be assigned is an error, and once ids have wrapped around, a frozen row's can
// look like one. There the snapshot must vouch for the id. In doubt a deferrable key is checked, and another if the id is our current one.
func (r Returning) writtenBefore(key *Key, old, target string) string {
	if key.Deferrable {
		return fmt.Sprintf(writtenBeforeSQL, old, "true")
	}
	current := old + ".xmin OPERATOR(pg_catalog.=) " + target + ".xmin"
	if r.Rows.Target.Partitioned() && r.HasOldRow() { // a row that is routed has no xmin yet
		current = old + ".xmin OPERATOR(pg_catalog.=) pg_catalog.pg_current_xact_id()::pg_catalog.xid"
	}
	return fmt.Sprintf(writtenBeforeSQL, old, current) + " IS TRUE"
}

// idSQL is a row's xmin in this transaction's epoch. The status of a very old id is NULL.
const idSQL = `(%[1]s.xmin::@text::@int8 OPERATOR(@+) (@txid_current() & '-4294967296'::@int8))`

var writtenBeforeSQL = catalog.Qualified(`CASE WHEN (@age(%[1]s.xmin) <= 0) IS NOT TRUE THEN false
	WHEN ` + idSQL + ` < GREATEST(@txid_snapshot_xmax(@txid_current_snapshot()), 4294967296) THEN @txid_status(` + idSQL + `) = 'in progress'
	ELSE %[2]s END`)
