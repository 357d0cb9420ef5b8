package catalog

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
)

// Sketch is the answer to the cheap question about a load's target. No fingerprint covers it, so it decides only speed.
type Sketch struct {
	Exists bool
	// Keys counts those that Postgres checks for a new row, and PartitionedKeys those of them whose parent is partitioned.
	Keys, PartitionedKeys int
	Deferrable            bool
	// KeysDisabled says that it has others, and Referenced that some key refers to it.
	KeysDisabled, Referenced bool
	// StatementTriggers says that an INSERT or a COPY may do something even with no rows. Above READ COMMITTED the snapshot could hide one.
	StatementTriggers bool
	// DeferredTriggers says, for a COPY, that the database has a trigger of the user's that can run at a commit.
	DeferredTriggers bool
	Partitions       int
	Pages            int64
}

// The triggers are counted here, since planning is most of what the question costs, and aggregates would double that.
var sketchSQL = Qualified(`{table}, @pg_partition_root({table}) IS NOT NULL, @current_setting('transaction_isolation'),
	ARRAY(SELECT ROW(tgfoid, tgtype, tgenabled, tgdeferrable, @pg_partition_root(tgconstrrelid)::@oid = tgconstrrelid)
		FROM @pg_trigger WHERE tgrelid = {table}::@oid)`)

var deferredTriggersSQL = Qualified(`EXISTS (SELECT FROM @pg_trigger WHERE oid >= 16384::@oid AND tgdeferrable AND NOT tgisinternal)`)

var sketchedTrigger = regexp.MustCompile(`\((\d+),(\d+),(.),(.),(.?)\)`)

// checkInsert is the OID of RI_FKey_check_ins. The functions for keys that refer to a table run from cascadeDelete to noActionUpdate.
const checkInsert, noActionUpdate = 1644, 1655

// SketchSQL is the question, from its first column on. It locks no table.
func (l Lookup) SketchSQL() string {
	deferred := "false"
	if !l.Casts { // a COPY
		deferred = deferredTriggersSQL
	}
	return strings.ReplaceAll(sketchSQL, "{table}", l.regclass()) + ", " + deferred
}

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

// ReadSketch takes the question's row, and asks for the table's size where that matters.
func ReadSketch(q Querier, l Lookup, row [][]byte) (Sketch, error) {
	s := Sketch{Exists: row[0] != nil, StatementTriggers: !bytes.HasPrefix(row[2], []byte("read ")), DeferredTriggers: string(row[4]) == "t"}
	for _, t := range sketchedTrigger.FindAllStringSubmatch(string(row[3]), -1) {
		function, _ := strconv.Atoi(t[1])
		events, _ := strconv.Atoi(t[2])
		switch {
		case t[3] == "D":
			s.KeysDisabled = s.KeysDisabled || function == checkInsert
		case function == checkInsert:
			s.Keys, s.Deferrable = s.Keys+1, s.Deferrable || t[4] == "t"
			if t[5] == "t" {
				s.PartitionedKeys++
			}
		case function >= cascadeDelete && function <= noActionUpdate:
			s.Referenced = true
		case events&(OnInsert|ForEachRow) == OnInsert:
			s.StatementTriggers = true
		}
	}
	sql := pagesSQL
	if string(row[1]) == "t" {
		sql = partitionsSQL
	} else if !s.Deferrable {
		return s, nil
	}
	rows, err := q.Query(strings.ReplaceAll(sql, "{table}", l.regclass()))
	if err != nil || len(rows) == 0 {
		return s, err
	}
	s.Pages, _ = strconv.ParseInt(string(rows[0][0]), 10, 64)
	if s.Partitions, _ = strconv.Atoi(string(rows[0][1])); s.Partitions > 0 { // only its partitions may have a key
		s.Keys = max(s.Keys, 1)
	}
	return s, nil
}

var (
	pagesSQL      = Qualified(`SELECT relpages, 0 FROM @pg_class WHERE oid = {table}::@oid`)
	partitionsSQL = Qualified(`SELECT relpages, CASE WHEN relkind = 'p' THEN ` + twoLevelsSQL("c.oid") + ` END FROM @pg_class c WHERE oid = {table}::@oid`)
)

var referencedSQL = Qualified(`SELECT attname FROM @pg_constraint JOIN @pg_attribute ON attrelid = confrelid AND attnum = ANY(confkey) WHERE confrelid = {table}::@oid`)

// ReadReferenced returns the columns of a load's target that keys refer to.
func ReadReferenced(q Querier, l Lookup) (columns []string, err error) {
	rows, err := q.Query(strings.ReplaceAll(referencedSQL, "{table}", l.regclass()))
	for _, row := range rows {
		columns = append(columns, string(row[0]))
	}
	return columns, err
}
