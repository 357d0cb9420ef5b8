package catalog

import (
	"fmt"
	"strconv"
	"time"
)

// UpsertTarget is what a table's name means on a connection, and the facts
// about that connection that decide whether to route upserts into it.
type UpsertTarget struct {
	OID          uint32 // 0 if there is no such table
	Schema, Name string
	Partitioned  bool
	Distributed  bool // by Citus
	Namesakes    int  // relations of that name on the search_path, itself included

	BackendPID uint32
	Began      time.Time // the transaction
	Preferences
}

// ReadUpsertTarget resolves a name written as SQL. It must run in a transaction
// of the caller's own, whose waits for locks and for long queries it cuts short.
func ReadUpsertTarget(q Querier, name string) (UpsertTarget, error) {
	rows, err := q.Query(fmt.Sprintf(upsertTargetSQL, Literal(name)))
	if err != nil {
		return UpsertTarget{}, fmt.Errorf("resolve the target of an upsert: %w", err)
	}
	text := func(column int) string { return string(rows[0][column]) }
	number := func(column int) uint32 {
		n, _ := strconv.ParseUint(text(column), 10, 32) // NULL is 0
		return uint32(n)
	}
	target := UpsertTarget{
		OID: number(0), Schema: text(1), Name: text(2), Partitioned: text(3) == "p", Namesakes: int(number(4)),
		BackendPID: number(5), Preferences: readPreferences(text(7), text(8)),
	}
	target.Began, err = time.Parse(time.RFC3339Nano, text(6))
	if hasCitus := text(9) == "t"; err == nil && hasCitus && target.Partitioned {
		rows, err = q.Query(fmt.Sprintf(distributedSQL, target.OID))
		target.Distributed = len(rows) > 0
	}
	return target, err
}

// The lock timeout is far below the default deadlock_timeout, so that in a
// deadlock this transaction gives way before the server picks a victim.
var upsertTargetSQL = Qualified(`
SELECT c.oid, n.nspname, c.relname, c.relkind, (
		SELECT @count(*) FROM @pg_class o JOIN @pg_namespace s ON s.oid = o.relnamespace
		WHERE o.relname = c.relname AND s.nspname = ANY (@current_schemas(true))),
	@pg_backend_pid(), @to_char(@timezone('UTC', @now()), 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'),
	@current_setting('pgsluice.mode', true), @current_setting('pgsluice.notice', true),
	@to_regclass('@pg_dist_partition') IS NOT NULL,
	@set_config('lock_timeout', '20ms', true), @set_config('statement_timeout', '5s', true), @set_config('jit', 'off', true)
FROM (SELECT) one
LEFT JOIN @pg_class c ON c.oid = @to_regclass(%s)::@oid
LEFT JOIN @pg_namespace n ON n.oid = c.relnamespace`)

var distributedSQL = Qualified(`SELECT FROM @pg_dist_partition WHERE logicalrelid::@oid = '%d'::@oid`)
