package loads

import (
	"strings"
	"testing"

	. "pgsluice/e2e/harness"
	"pgsluice/internal/pgtest"
	"pgsluice/internal/pgtest/testdb"
)

// rowsBothWays sends n rows as constants, and n more as a pipeline.
func rowsBothWays(n int) Step {
	return Steps(Query("INSERT INTO c (id, pid) VALUES "+lines(n, "(%d, 1)", ", ")), pipelinedRows(n))
}

func pipelinedRows(n int) Step {
	var messages []Message
	for id := range n {
		messages = append(messages, Bind("s", id, 1), Execute())
	}
	return Steps(prepareRow("INSERT INTO c (id, pid) VALUES ($1, $2)"), Synced(messages...))
}

func TestRowsAreNotMergedWhereThatShows(t *testing.T) {
	t.Parallel()
	server := testdb.Private(t, pgtest.Options{Settings: map[string]string{"wal_level": "logical"}})
	proxy := StartProxy(t, server.Addr(), "--min-rows", "1")
	db := testdb.NewOn(t, server, family)
	// copies counts the COPYs that stored 20 rows sent each way.
	copies := func(setting string) int {
		c := Dial(t, db.URLVia(proxy.Addr))
		defer c.Close()
		c.MustQuery("SET pg_stat_statements.track_utility = on; SELECT " + setting)
		c.Run(rowsBothWays(20))
		if v := proxy.Verdicts(t, c.PID, 2); !v[0].Accelerated || !v[1].Accelerated {
			t.Errorf("%s: %+v", setting, v)
		}
		admin := Dial(t, server.URL("postgres"))
		defer admin.Close()
		defer admin.MustQuery("SELECT pg_stat_statements_reset()")
		return len(admin.MustQuery("SELECT 1 FROM pg_stat_statements, generate_series(1, calls) WHERE query LIKE 'COPY%FROM STDIN%'").Rows())
	}
	settings := map[string]int{
		"log_statement=ddl": 2, "log_statement=mod": 0, "log_statement=all": 0, "log_min_duration_statement=0": 0, "log_min_duration_statement=5s": 0,
		"log_transaction_sample_rate=0.5": 0, "auto_explain.log_min_duration=0": 0, "pgaudit.log=none": 2, "pgaudit.log=write": 0, "pgaudit.role=auditor": 0,
	}
	if server.Major >= 13 {
		settings["log_min_duration_sample=0"] = 0
	}
	for setting, want := range settings {
		if got := copies("set_config('" + strings.Replace(setting, "=", "', '", 1) + "', false)"); got != want {
			t.Errorf("%s: %d COPYs, want %d", setting, got, want)
		}
	}

	testdb.NewOn(t, server, "SELECT pg_create_logical_replication_slot('elsewhere', 'pgoutput')")
	if got := copies("pg_create_physical_replication_slot('standby')"); got != 2 {
		t.Errorf("with other slots: %d COPYs, want 2", got)
	}
	if got := copies("pg_create_logical_replication_slot('here', 'pgoutput')"); got != 0 {
		t.Errorf("with a logical slot: %d COPYs", got)
	}
	db.Exec(t, "CREATE ROLE restricted; GRANT ALL ON p, c TO PUBLIC; REVOKE SELECT ON pg_replication_slots, pg_database FROM PUBLIC;"+
		strings.ReplaceAll(maySwitch, "{role}", "restricted"))
	if got := copies("set_config('role', 'restricted', false)"); got != 0 {
		t.Errorf("for a role that may not list slots or databases: %d COPYs", got)
	}
}

func TestMergedRowsCostNoPagesAndNoTime(t *testing.T) {
	t.Parallel()
	truncated := func(name, alter string, rows int) Case {
		return Case{Name: name, Setup: family + "ALTER TABLE c ADD wide text DEFAULT repeat('x', 200);" + alter, Want: Accelerated, Script: Steps(
			Query("BEGIN", "TRUNCATE c"), rowsBothWays(rows), rowsBothWays(rows), Query("COMMIT", "SELECT pg_relation_size('c')"))}
	}
	CompareAll(t, []Case{
		truncated("more rows than COPY buffers", "", 1100),
		truncated("as many rows as COPY buffers", "ALTER TABLE c ADD n serial", 1000),
		truncated("a volatile default", "ALTER TABLE c ADD volatile_f float8 DEFAULT random()", 900),
		// The timeout allows each row 50 times what it needs, and all of them together not.
		{Name: "each row has its own statement_timeout", Want: Accelerated, Setup: family + "ALTER TABLE c ADD slow bool DEFAULT (pg_sleep(0.02) IS NULL)",
			Script: Steps(Query("BEGIN", "SET LOCAL statement_timeout = 1000"), pipelinedRows(60), Query("COMMIT"))},
	})
}
