package catalog

import (
	"context"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"pgsluice/internal/sqlscan"
)

const (
	maxPrepared    = 64
	minPreparedSQL = 8 << 10 // a shorter statement is quick to plan
)

// genericPlansSQL keeps each plan, and has it use indexes although it cannot see the lists.
const genericPlansSQL = `BEGIN; SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off; SET LOCAL jit = off`

var parentsSQL = Qualified(`SELECT conrelid, confrelid FROM @pg_constraint WHERE contype = 'f'`)

// Survey is a Querier for asking the same things about many tables. Planning is most of
// what reading Facts costs, so statements that differ only in their lists share one plan.
type Survey struct {
	connQuerier
	names   map[string]string // of prepared statements, by their text
	parents map[uint32][]uint32
	common  Common
}

// BeginSurvey takes an idle connection of the caller's own until End. It opens
// a transaction, so that a pooler keeps the statements.
func BeginSurvey(ctx context.Context, conn *pgconn.PgConn) (*Survey, error) {
	q := &Survey{connQuerier: connQuerier{ctx: ctx, conn: conn}, names: map[string]string{}, parents: map[uint32][]uint32{}}
	if err := conn.Exec(ctx, genericPlansSQL).Close(); err != nil {
		return nil, err
	}
	rows, err := q.Query(parentsSQL)
	for _, row := range rows {
		child, _ := strconv.ParseUint(string(row[0]), 10, 32)
		parent, _ := strconv.ParseUint(string(row[1]), 10, 32)
		q.parents[uint32(child)] = append(q.parents[uint32(child)], uint32(parent))
	}
	return q, err
}

// Facts is ReadFacts for a target whose OID is known.
func (q *Survey) Facts(lookup Lookup, target uint32) (*Facts, error) {
	known := q.common.scope(lookup)
	known.assume(target, q.parents[target], nil)
	known.readsAll = true
	return known.complete(q, &q.common)
}

// Query implements Querier.
func (q *Survey) Query(sql string) ([][][]byte, error) {
	if len(sql) < minPreparedSQL {
		return q.connQuerier.Query(sql)
	}
	template, lists := liftLists(sql)
	name := q.names[template]
	if name == "" {
		if len(q.names) == maxPrepared {
			return q.connQuerier.Query(sql)
		}
		name = "pgsluice_survey_" + strconv.Itoa(len(q.names))
		if _, err := q.conn.Prepare(q.ctx, name, template, nil); err != nil {
			return nil, err
		}
		q.names[template] = name
	}
	result := q.conn.ExecPrepared(q.ctx, name, lists, nil, nil).Read()
	return result.Rows, result.Err
}

// End can fail only with the connection, which then takes the rest with it.
func (q *Survey) End() {
	for _, name := range q.names {
		_ = q.conn.Deallocate(q.ctx, name)
	}
	_ = q.conn.Exec(q.ctx, "ROLLBACK").Close()
}

// liftLists turns the constants that OIDArray and nameArray write into parameters.
func liftLists(sql string) (template string, lists [][]byte) {
	var out strings.Builder
	text, copied := []byte(sql), 0
	scanner := sqlscan.New(text, true)
	for token := scanner.Next(); token.Kind != sqlscan.EOF && token.Kind != sqlscan.Invalid; token = scanner.Next() {
		rest := sql[token.End:]
		if token.Kind != sqlscan.String || !strings.HasPrefix(rest, "::pg_catalog.oid[]") && !strings.HasPrefix(rest, "::pg_catalog.name[]") {
			continue
		}
		if list, ok := token.Text(text, true); ok {
			lists = append(lists, []byte(list))
			out.WriteString(sql[copied:token.Start] + "$" + strconv.Itoa(len(lists)))
			copied = token.End
		}
	}
	return out.String() + sql[copied:], lists
}
