package catalog

import (
	"strconv"
	"strings"
)

// Sketch is the answer to the cheap question about a load's target. No fingerprint covers it, so it decides only speed.
type Sketch struct {
	Exists bool
	// Keys counts those that Postgres checks for a new row.
	Keys       int
	Deferrable bool
	// KeysDisabled says that it has others, and Referenced that some key refers to it.
	KeysDisabled, Referenced bool
	// StatementTriggers says that an INSERT or a COPY may do something even with no rows. Above READ COMMITTED the snapshot could hide one.
	StatementTriggers bool
	Partitions        int
	Pages             int64
}

// 1644 is RI_FKey_check_ins, and 4 marks a statement trigger on INSERT. Functions 1646 to 1655 serve keys that refer to the table.
// Each subquery costs planning, which is most of what this costs.
var sketchSQL = Qualified(`@count(*) FILTER (WHERE tgfoid = 1644::@oid AND (tgenabled <> 'D')), @bool_or(tgfoid = 1644::@oid AND tgdeferrable AND (tgenabled <> 'D')),
	@bool_or((tgtype & 5::@int2) = 4::@int2 AND (tgenabled <> 'D')) OR NOT @starts_with(@current_setting('transaction_isolation'), 'read '),
	{table}, @pg_partition_root({table}) IS NOT NULL,
	@bool_or(tgfoid = 1644::@oid AND (tgenabled = 'D')), @bool_or(tgfoid >= 1646::@oid AND tgfoid <= 1655::@oid AND (tgenabled <> 'D'))
	FROM @pg_trigger WHERE tgrelid = {table}::@oid`)

// SketchSQL is the question, from its first column on. It locks no table.
func (l Lookup) SketchSQL() string { return strings.ReplaceAll(sketchSQL, "{table}", l.regclass()) }

func (l Lookup) regclass() string {
	if l.Target != 0 {
		return strconv.FormatUint(uint64(l.Target), 10) + "::pg_catalog.regclass"
	}
	name := Identifier(l.Table)
	if l.Schema != "" {
		name = Identifier(l.Schema, l.Table)
	}
	return "pg_catalog.to_regclass(" + Literal(name) + ")"
}

// ParseSketch reads the question's row, and reports whether ReadSize has anything to add.
func ParseSketch(row [][]byte) (s Sketch, sizeMatters bool) {
	s.Keys, _ = strconv.Atoi(string(row[0]))
	s.Deferrable, s.StatementTriggers, s.Exists = string(row[1]) == "t", string(row[2]) == "t", row[3] != nil
	s.KeysDisabled, s.Referenced = string(row[5]) == "t", string(row[6]) == "t"
	return s, s.Deferrable || string(row[4]) == "t"
}

var sizeSQL = Qualified(`SELECT relpages, relkind, CASE WHEN relkind = 'p' THEN ` + twoLevelsSQL("c.oid") + ` END FROM @pg_class c WHERE oid = {table}::@oid`)

// ReadSize fills in Pages and Partitions. A partitioned table is taken to have a key, since only its partitions may.
func (s *Sketch) ReadSize(q Querier, l Lookup) error {
	rows, err := q.Query(strings.ReplaceAll(sizeSQL, "{table}", l.regclass()))
	if err != nil || len(rows) == 0 {
		return err
	}
	s.Pages, _ = strconv.ParseInt(string(rows[0][0]), 10, 64)
	if s.Partitions, _ = strconv.Atoi(string(rows[0][2])); s.Partitions > 0 {
		s.Keys = max(s.Keys, 1)
	}
	return nil
}

// RecordsQueriesSQL looks for calls of current_query, whose OID is 817.
func RecordsQueriesSQL(major int) string {
	atomic := ""
	if major >= 14 {
		atomic = ` OR @strpos(prosqlbody::@text, ':funcid 817 ') > 0`
	}
	return Qualified(`SELECT EXISTS (SELECT FROM @pg_proc WHERE oid >= 16384::@oid AND (@strpos(@lower(prosrc), 'current_query') > 0` + atomic + `))
	OR EXISTS (SELECT FROM @pg_attrdef WHERE @strpos(adbin::@text, ':funcid 817 ') > 0)
	OR EXISTS (SELECT FROM @pg_rewrite WHERE oid >= 16384::@oid AND (ev_type <> '1') AND @strpos(ev_action::@text, ':funcid 817 ') > 0)`)
}

var referencedSQL = Qualified(`SELECT attname FROM @pg_constraint JOIN @pg_attribute ON attrelid = confrelid AND attnum = ANY(confkey) WHERE confrelid = {table}::@oid`)

// ReadReferenced returns the columns of a load's target that keys refer to.
func ReadReferenced(q Querier, l Lookup) (columns []string, err error) {
	rows, err := q.Query(strings.ReplaceAll(referencedSQL, "{table}", l.regclass()))
	for _, row := range rows {
		columns = append(columns, string(row[0]))
	}
	return columns, err
}
