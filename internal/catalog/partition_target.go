package catalog

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// UpsertTarget is what a table's name means on a connection, and the facts
// about that connection that decide whether to route upserts into it.
type UpsertTarget struct {
	OID          uint32 // 0 if there is no such table
	Schema, Name string
	Partitioned  bool
	Namesakes    int // relations of that name on the search_path, itself included

	BackendPID   uint32
	Began        time.Time // the transaction
	Mode, Notice string    // the settings pgsluice.mode and pgsluice.notice
}

// ReadUpsertTarget resolves a name written as SQL. It must run in a transaction
// of the caller's own, whose waits for locks and for long queries it cuts short.
func ReadUpsertTarget(q Querier, name string) (target UpsertTarget, err error) {
	literal := "E'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(name) + "'"
	rows, err := q.Query(fmt.Sprintf(upsertTargetSQL, literal))
	if err == nil {
		err = json.Unmarshal(rows[0][0], &target)
	}
	if err != nil {
		return target, fmt.Errorf("resolve the target of an upsert: %w", err)
	}
	return target, nil
}

// The lock timeout is far below the default deadlock_timeout, so that in a
// deadlock this transaction gives way before the server picks a victim.
var upsertTargetSQL = Qualified(`
SELECT pg_catalog.json_build_object(
	'OID', c.oid::pg_catalog.int8, 'Schema', n.nspname, 'Name', c.relname, 'Partitioned', c.relkind = 'p',
	'Namesakes', (
		SELECT pg_catalog.count(*) FROM pg_catalog.pg_class o JOIN pg_catalog.pg_namespace s ON s.oid = o.relnamespace
		WHERE o.relname = c.relname AND s.nspname = ANY (pg_catalog.current_schemas(true))),
	'BackendPID', pg_catalog.pg_backend_pid(),
	'Began', pg_catalog.to_char(pg_catalog.timezone('UTC', pg_catalog.now()), 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'),
	'Mode', pg_catalog.current_setting('pgsluice.mode', true),
	'Notice', pg_catalog.current_setting('pgsluice.notice', true)),
	pg_catalog.set_config('lock_timeout', '20ms', true),
	pg_catalog.set_config('statement_timeout', '5s', true),
	pg_catalog.set_config('jit', 'off', true)
FROM (SELECT) one
LEFT JOIN pg_catalog.pg_class c ON c.oid = pg_catalog.to_regclass(%s)::pg_catalog.oid
LEFT JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace`)
