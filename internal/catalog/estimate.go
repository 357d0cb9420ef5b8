package catalog

import (
	"encoding/json"
	"strconv"
	"strings"
)

// Explain goes before a statement whose plan ParseEstimate is to read.
// VERBOSE would name the schemas, but its output grows exponentially with a chain of window functions.
const Explain = "EXPLAIN (FORMAT JSON) "

const (
	// The planner gives a table that was never analysed ten pages, so at most these many rows.
	maxDoubtedRows = 3000
	minRowBytes    = 32
	maxSources     = 8
)

// Estimate is the planner's guess at how many rows a statement writes.
type Estimate struct {
	Rows int64
	// sources is nil if some rows come from elsewhere than a table.
	sources []string
}

type planNode struct {
	Type     string  `json:"Node Type"`
	Role     string  `json:"Parent Relationship"`
	Rows     float64 `json:"Plan Rows"`
	Relation string  `json:"Relation Name"`
	Plans    []planNode
}

// ParseEstimate reports false for a plan that writes nothing, as a rule may make it.
func ParseEstimate(rows [][][]byte) (e Estimate, ok bool) {
	var plans []struct{ Plan planNode }
	if len(rows) != 1 || json.Unmarshal(rows[0][0], &plans) != nil || len(plans) == 0 {
		return e, false
	}
	writer := plans[0].Plan.writer()
	if writer == nil {
		return e, false
	}
	onlyTables := true
	for _, input := range writer.Plans {
		if input.Role != "InitPlan" && input.Role != "SubPlan" {
			e.Rows += int64(min(input.Rows, 1<<30))
			onlyTables = input.scans(&e.sources) && onlyTables
		}
	}
	if !onlyTables {
		e.sources = nil
	}
	return e, true
}

func (n *planNode) writer() *planNode {
	if n.Type == "ModifyTable" {
		return n
	}
	for i := range n.Plans {
		if writer := n.Plans[i].writer(); writer != nil {
			return writer
		}
	}
	return nil
}

// scans adds the tables that a node reads, and reports whether all its rows come from them.
func (n *planNode) scans(tables *[]string) bool {
	if n.Relation != "" && n.Type != "Foreign Scan" {
		*tables = append(*tables, n.Relation)
		return true
	}
	for i := range n.Plans {
		if !n.Plans[i].scans(tables) {
			return false
		}
	}
	return len(n.Plans) > 0 && n.Type != "ProjectSet"
}

// Clamp lowers a modest estimate to what its sources have room for. A plan names no schema, so a namesake can mislead it.
func (e *Estimate) Clamp(q Querier) error {
	if len(e.sources) == 0 || len(e.sources) > maxSources || e.Rows > maxDoubtedRows*int64(len(e.sources)) {
		return nil
	}
	sizes := make([]string, len(e.sources))
	for i, table := range e.sources {
		sizes[i] = "pg_catalog.pg_relation_size(pg_catalog.to_regclass(" + Literal(Identifier(table)) + "))"
	}
	// Opening a temporary namesake would keep the transaction from being prepared.
	rows, err := q.Query("SELECT " + strings.Join(sizes, " OPERATOR(pg_catalog.+) ") + Qualified(` WHERE @current_setting('max_prepared_transactions') = '0'`))
	if err == nil && len(rows) > 0 && rows[0][0] != nil {
		size, _ := strconv.ParseInt(string(rows[0][0]), 10, 64)
		e.Rows = min(e.Rows, size/minRowBytes)
	}
	return err
}
