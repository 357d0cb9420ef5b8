package catalog

import (
	"slices"
	"strconv"
	"strings"
)

// ReachSketch is the answer to the cheap question about a DELETE. No fingerprint covers it, so it decides only speed.
type ReachSketch struct {
	Target uint32
	Tables map[uint32]*SketchedTable
}

// SketchedTable is a table that a DELETE reaches.
type SketchedTable struct {
	Rows       int64 // by the statistics, without its partitions'
	Partitions []uint32
	Keys       []SketchedKey // that refer to it, if it may lose rows
}

// SketchedKey is a key as its parent sees it.
type SketchedKey struct {
	Child                        uint32
	Cascades, NoAction, HasIndex bool
	Refuses                      bool // it neither cascades nor sets NULL
}

var reachSketchSQL = Qualified(reachFromTable + `SELECT r.oid, {table}::@oid,
		(SELECT CASE WHEN relkind = 'p' THEN 0 WHEN relpages > 0 THEN reltuples::@int8 ELSE {unanalysed} END FROM @pg_class WHERE oid = r.oid),
		ARRAY(SELECT inhrelid FROM @pg_inherits WHERE inhparent = r.oid),
		ARRAY(SELECT ARRAY[tgconstrrelid, tgfoid, (SELECT indexrelid FROM @pg_index WHERE indrelid = tgconstrrelid
				AND indkey[0] = ANY((SELECT conkey FROM @pg_constraint WHERE oid = tgconstraint)::@int2[]) UNION ALL SELECT 0::@oid LIMIT 1)]
			FROM @pg_trigger WHERE r.loses AND tgrelid = r.oid AND ` + actsOnDelete + `)
	FROM reach r ORDER BY r.loses LIMIT ` + strconv.Itoa(maxSketchedTables))

const maxSketchedTables = 10_000

// ReadReach locks no table. Before 15 the count of a table that was never analysed would mean waiting for the statistics collector.
func ReadReach(q Querier, l Lookup) (ReachSketch, error) {
	unanalysed := "0"
	if l.Major >= 15 {
		unanalysed = "pg_catalog.pg_stat_get_live_tuples(oid)"
	}
	rows, err := q.Query(strings.NewReplacer("{table}", l.regclass(), "{unanalysed}", unanalysed).Replace(reachSketchSQL))
	sketch := ReachSketch{Tables: map[uint32]*SketchedTable{}}
	for _, row := range rows {
		t := &SketchedTable{Partitions: oidsIn(row[3])}
		t.Rows, _ = strconv.ParseInt(string(row[2]), 10, 64)
		for key := range slices.Chunk(oidsIn(row[4]), 3) {
			t.Keys = append(t.Keys, SketchedKey{
				Child: key[0], Cascades: key[1] == cascadeDelete, NoAction: key[1] == noActionDelete, HasIndex: key[2] != 0,
				Refuses: key[1] != cascadeDelete && key[1] != setNullDelete,
			})
		}
		sketch.Target, sketch.Tables[oidsIn(row[0])[0]] = oidsIn(row[1])[0], t
	}
	return sketch, err
}

// Rows counts those of a table and its partitions.
func (s ReachSketch) Rows(table uint32) (rows int64) {
	t := s.Tables[table]
	if t == nil {
		return 0
	}
	for _, partition := range t.Partitions {
		rows += s.Rows(partition)
	}
	return rows + max(t.Rows, 0)
}

// Walk visits each key with the number of its parents that go for each deleted row of the target, if
// children are spread evenly. It follows a table's keys once, from the nearest level, so it takes a cycle for one level.
func (s ReachSketch) Walk(visit func(key SketchedKey, parents float64)) {
	type loss struct {
		table uint32
		rows  float64
	}
	seen := map[uint32]bool{}
	for queue := []loss{{s.Target, 1}}; len(queue) > 0; queue = queue[1:] {
		lost, t := queue[0], s.Tables[queue[0].table]
		if t == nil || seen[lost.table] {
			continue
		}
		seen[lost.table] = true
		for _, partition := range t.Partitions {
			queue = append(queue, loss{partition, lost.rows / float64(len(t.Partitions))})
		}
		if len(t.Partitions) > 0 && t.Rows == 0 { // its partitions have the same keys
			continue
		}
		for _, key := range t.Keys {
			if visit(key, lost.rows); key.Cascades {
				queue = append(queue, loss{key.Child, lost.rows * float64(s.Rows(key.Child)) / max(float64(t.Rows), lost.rows, 1)})
			}
		}
	}
}
