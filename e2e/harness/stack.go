package harness

import (
	"slices"
	"sync"
	"testing"

	"pgsluice/internal/pgtest/testdb"
)

// What Stack can return, besides "".
const (
	PgBouncer   = testdb.PgBouncer
	Odyssey     = testdb.Odyssey
	TimescaleDB = testdb.TimescaleDB
)

// Stack returns what PGSLUICE_TEST_STACK puts behind the proxy, or "" for a plain server.
func Stack() string {
	stack, _ := testdb.StackFromEnv() // no server starts with a bad value
	return stack
}

// Pooled reports whether the stack is a pooler. A Client's PID is then made up.
func Pooled() bool { return Stack() == PgBouncer || Stack() == Odyssey }

var sharedPoolers = struct {
	sync.Mutex
	byOptions map[PoolerOptions]*pooler
}{byOptions: map[PoolerOptions]*pooler{}}

// Upstream returns the stack's HOST:PORT: that of the shared server, or of the
// package's pooler in front of it. The package needs Main.
func Upstream(t testing.TB) string {
	t.Helper()
	return upstream(t, false)
}

// upstream is Upstream, or with keepSession one where a setting outlasts its transaction.
// Each side of a case has a database, and so a server connection, of its own.
func upstream(t testing.TB, keepSession bool) string {
	t.Helper()
	server := testdb.Server(t)
	if !Pooled() {
		return server.Addr()
	}
	o := PoolerOptions{KeepSession: keepSession && Stack() == Odyssey}
	sharedPoolers.Lock()
	defer sharedPoolers.Unlock()
	if sharedPoolers.byOptions[o] == nil {
		sharedPoolers.byOptions[o] = launchPooler(t, server, o)
	}
	return sharedPoolers.byOptions[o].addr
}

// leftSessionState reports whether the script made something that is meant to outlast a transaction.
func (r *Run) leftSessionState() bool {
	return slices.ContainsFunc(r.Replies.Tags(), func(tag string) bool {
		return tag == "SET" || tag == "PREPARE" || tag == "LISTEN"
	})
}

// AivenStandIn switches for the whole session, as the function of Aiven's extension does.
const AivenStandIn = `CREATE SCHEMA aiven_extras; GRANT USAGE ON SCHEMA aiven_extras TO {role};
	CREATE FUNCTION aiven_extras.session_replication_role(arg_parameter text) RETURNS text SECURITY DEFINER SET search_path = pg_catalog
	LANGUAGE plpgsql AS $$ BEGIN RETURN pg_catalog.set_config('session_replication_role', arg_parameter, false); END $$;`
