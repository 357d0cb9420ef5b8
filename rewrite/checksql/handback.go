package checksql

import (
	"strconv"
	"strings"

	"pgsluice/internal/catalog"
)

// An UPDATE that changes nothing makes Postgres run, or defer, its own checks:
// it checks an unchanged key when the row is this transaction's own.

// HandBack is that UPDATE, and a count of the rows that it must reach.
type HandBack struct{ CountSQL, UpdateSQL string }

func (r Rows) handBack(condition string) HandBack {
	column, table := catalog.Identifier(r.HandBackColumn.Name), r.Target.Scope()
	return HandBack{
		CountSQL:  "SELECT /* pgsluice hand-back */ pg_catalog.count(*) FROM " + table + " c WHERE " + condition,
		UpdateSQL: "UPDATE " + table + " c SET " + column + " = c." + column + " WHERE " + condition,
	}
}

// HandBackRowSQL is for row $2 of table $1.
func (r Rows) HandBackRowSQL() string {
	return r.handBack(catalog.Qualified("c.tableoid = $1::@oid AND c.ctid = $2::@tid")).UpdateSQL
}

// HandBack is for the rows that those subtransactions wrote. byPlace spares a scan: $1 then holds their ctids.
func (r Rows) HandBack(writers []uint64, byPlace bool) HandBack {
	ids := make([]string, len(writers))
	for i, writer := range writers {
		ids[i] = strconv.FormatUint(uint64(uint32(writer)), 10)
	}
	condition := "c.xmin = ANY('{" + strings.Join(ids, ",") + "}'::@xid[])"
	if byPlace {
		condition += " AND c.ctid = ANY($1::@tid[])"
	}
	return r.handBack(catalog.Qualified(condition))
}

// HandBackOwn is for every row that this transaction wrote.
func (r Rows) HandBackOwn() HandBack { return r.handBack(ownRow("c")) }
