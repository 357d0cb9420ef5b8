package loads

import (
	"slices"
	"strings"
	"testing"

	. "pgsluice/e2e/harness"
	"pgsluice/internal/pgtest"
	"pgsluice/internal/pgtest/testdb"
)

const (
	thousand     = `CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p SELECT generate_series(1, 1000);`
	deferredMany = thousand + `CREATE TABLE c (id int, pid int CONSTRAINT fk REFERENCES p INITIALLY DEFERRED);`
)

// many is a load that default flags accelerate. Its last row has the key.
func many(key string) string {
	return "INSERT INTO c SELECT g, CASE g WHEN 20000 THEN " + key + " ELSE 1 + g % 1000 END FROM generate_series(1, 20000) g"
}

func withDefaults(cases []Case) []Case {
	for i := range cases {
		cases[i].Flags = []string{}
	}
	return cases
}

func TestWhatFollowsADeferredLoad(t *testing.T) {
	t.Parallel()
	Role(t, "plain")
	const uncut = "COPY (SELECT 1) TO STDOUT; "
	then := func(name, key, errors string, want Outcome, sql ...string) Case {
		return Case{Name: name, Setup: deferredMany, Errors: errors, Want: want, Script: Steps(Query("BEGIN", many(key)), Query(sql...), Query("END"))}
	}
	CompareAll(t, withDefaults([]Case{
		then("what Django sends", "1", "", Accelerated, "SAVEPOINT s1", "SELECT count(*) FROM p", "UPDATE p SET id = 0 WHERE false", "RELEASE SAVEPOINT s1",
			"SET CONSTRAINTS ALL IMMEDIATE", "SET CONSTRAINTS ALL DEFERRED"),
		then("DDL on other tables", "1", "", Accelerated, "CREATE TEMP TABLE s (n int)", "CREATE INDEX ON s (n)", "TRUNCATE s", "DROP TABLE s", "ANALYZE c"),
		then("a rule", "5000", orphan, HandedBack, "CREATE RULE r AS ON UPDATE TO c DO INSTEAD NOTHING", uncut+"COMMIT"),
		then("the key is made again, NOT VALID", "5000", "55006", HandedBack,
			"CLOSE ALL; ALTER TABLE c DROP CONSTRAINT fk; ALTER TABLE c ADD FOREIGN KEY (pid) REFERENCES p NOT VALID"),
		then("a REVOKE", "1", "", HandedBack, "REVOKE ALL ON p FROM plain"),
		then("a check that no rollback undoes", "1", "", Accelerated, "SAVEPOINT a", "SET CONSTRAINTS ALL IMMEDIATE", "SET CONSTRAINTS ALL DEFERRED",
			"SAVEPOINT b", "ROLLBACK TO b", "ALTER TABLE c ADD n int"),
		then("a hand-back that a rollback undoes", "5000", orphan, HandedBack, "SAVEPOINT a", "SET LOCAL work_mem = '8MB'", "ROLLBACK TO a"),
		then("a check that RESET ALL does not undo", "1", "", Accelerated, "SAVEPOINT a", "SET CONSTRAINTS ALL IMMEDIATE", "SET CONSTRAINTS ALL DEFERRED",
			"RESET ALL", "SAVEPOINT b", "ROLLBACK TO b", "ALTER TABLE c ADD n int"),
		then("set_config far into a statement", "1", "", HandedBack, "WITH w AS (SELECT /*"+strings.Repeat(" ", 9000)+"*/ set_config('role', 'plain', true)) TABLE w", "SET LOCAL jit = off"),
		{Name: "a BEGIN that makes it read-only", Setup: strings.Replace(deferredMany, "INITIALLY DEFERRED", "DEFERRABLE", 1), Want: HandedBack,
			Script: Query("BEGIN", many("1"), "BEGIN READ ONLY", "COMMIT")},
		{Name: "rollbacks that undo nothing take no more locks", Setup: deferredMany, Want: HandedBack, Script: Steps(Query("BEGIN", many("1")),
			Query(slices.Repeat([]string{"SAVEPOINT a", "ROLLBACK TO a", "RELEASE a", "SET LOCAL jit = off"}, 5)...),
			Query("SELECT count(*) < 2 FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()", "COMMIT"))},
		then("set_config of the role", "1", "", HandedBack, "SELECT set_config('role', 'plain', true)"),
		{Name: "a time zone that cannot be set again", Setup: deferredMany, Want: Accelerated, Script: Query("BEGIN", "SET LOCAL timezone = 4.1", many("1"), "COMMIT")},
		{Name: "a namesake in another schema is made immediate", Errors: orphan, Want: Declined("deferred_key"),
			Setup:  deferredMany + "CREATE SCHEMA other; CREATE TABLE other.c (pid int CONSTRAINT fk REFERENCES p INITIALLY DEFERRED)",
			Script: Query("BEGIN", "SET CONSTRAINTS other.fk IMMEDIATE", many("1"), "SET LOCAL session_replication_role = replica", "DELETE FROM p WHERE id = 1", "COMMIT")},
		{Name: "the next transaction sets its own level", Setup: deferredMany, Script: Steps(Query("BEGIN", many("1")),
			Send(Q("ROLLBACK AND CHAIN"), Q("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"), Q("COMMIT")), Await(Ready, Ready, Ready))},
		{Name: "rows that were rolled back cost no scan", Setup: deferredMany, Script: Steps(Query("BEGIN", "SAVEPOINT a", "INSERT INTO p VALUES (5000)"),
			Copy("COPY c FROM STDIN", lines(20000, "%d\t5000", "\n")), Query("ROLLBACK TO a", "SET CONSTRAINTS ALL IMMEDIATE",
				"SELECT seq_scan FROM pg_stat_xact_user_tables WHERE relname = 'c'", "COMMIT")), Want: func(t testing.TB, r Result) {
			if got := r.Proxied.Checks; got != (Checks{}) || !r.Proxied.Verdicts(1)[0].Accelerated {
				t.Errorf("the server counts %+v", got)
			}
		}},
	}))
}

func TestWhatAFunctionDoesAfterADeferredLoad(t *testing.T) {
	t.Parallel()
	Role(t, "plain")
	const partitioned = parent + `CREATE TABLE top (id int, pid int REFERENCES p INITIALLY DEFERRED) PARTITION BY RANGE (id); CREATE TABLE c PARTITION OF top DEFAULT;`
	var cases []Case
	for name, c := range map[string]struct {
		setup, body string
		want        Outcome
	}{
		"changes the role":      {deferred, "SET LOCAL ROLE plain", Batched},
		"changes the encoding":  {deferred, "SET LOCAL client_encoding = LATIN1", HandedBack},
		"switches triggers off": {deferred, "SET LOCAL session_replication_role = replica", Batched},
		"renames the parent":    {deferred, "ALTER TABLE p RENAME TO old; CREATE TABLE p AS SELECT 9 AS id", Batched},
		"detaches a partition":  {partitioned, "ALTER TABLE top DETACH PARTITION c", Batched},
	} {
		if strings.Contains(name, "role") && major(t) < 14 { // the server reports is_superuser at each change
			continue
		}
		script := func(l load) load {
			return inTransaction(func(key string) Step { return Steps(l(key), Query("SELECT f()")) })
		}
		test := passes(name, c.setup+"CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$BEGIN "+c.body+"; END$$", script(insertKey))
		if test.Want = c.want; strings.Contains(name, "role") {
			test.Tolerate = onlyErrorAndStatus
		}
		cases = append(cases, test)
	}
	CompareAll(t, append(cases, Case{Name: "adds an UPDATE trigger", Want: Accelerated, Script: Steps(Query("BEGIN"), insertKey("3"), Query("SELECT f()", "COMMIT")),
		Setup: deferred + audit + "CREATE FUNCTION f() RETURNS void LANGUAGE sql AS 'CREATE TRIGGER t AFTER UPDATE ON c EXECUTE FUNCTION audit()'"}))

	// Postgres refuses each of these for its pending checks.
	for _, ddl := range []string{
		"ALTER TABLE c DROP CONSTRAINT fk; ALTER TABLE c ADD FOREIGN KEY (pid) REFERENCES p NOT VALID",
		"ALTER TABLE c ALTER id TYPE bigint", "CREATE RULE r AS ON UPDATE TO c DO INSTEAD NOTHING",
		"ALTER TABLE c DISABLE TRIGGER ALL; UPDATE c SET id = id; ALTER TABLE c ENABLE TRIGGER ALL",
		"ALTER TABLE c DROP CONSTRAINT fk; UPDATE c SET id = id; ALTER TABLE c ADD FOREIGN KEY (pid) REFERENCES p NOT VALID",
		"BEGIN ALTER TABLE c DISABLE TRIGGER ALL; UPDATE c SET id = id; ALTER TABLE c ENABLE TRIGGER ALL; EXCEPTION WHEN no_data_found THEN END",
	} {
		for _, l := range []load{insertKey, copyKey} {
			r := RunProxied(t, Case{Setup: deferred + "CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$BEGIN " + ddl + "; END$$",
				Script: Steps(Query("BEGIN"), l("9"), Query("SELECT f()", "COMMIT"))})
			if len(r.Replies.Errors()) != 1 || len(r.Stored) != 3 {
				t.Errorf("%s: stored %q, with errors %q", ddl, r.Stored, r.Replies.Errors())
			}
		}
	}
}

func TestKeysThatCouldChangeTheirMeaningAreNotKept(t *testing.T) {
	t.Parallel()
	keyed := func(typ, value string) string {
		return "CREATE TABLE p (k " + typ + " PRIMARY KEY); INSERT INTO p VALUES ('" + value + "'); CREATE TABLE c (k " + typ + " REFERENCES p INITIALLY DEFERRED);"
	}
	CompareAll(t, []Case{
		{Name: "an interval", Setup: keyed("interval", "-1 day +02:03:04"), Errors: orphan, Want: Declined("deferred_key"), Script: Steps(
			Query("BEGIN", "SET LOCAL IntervalStyle = sql_standard"), Copy("COPY c FROM STDIN", "-1 2:03:04\n"), Query("SET LOCAL IntervalStyle = postgres", "COMMIT"))},
		{Name: "an interval in binary form is kept", Setup: keyed("interval", "-1 day +02:03:04"), Errors: orphan, Want: Batched, Script: Query(
			"BEGIN", "SET LOCAL IntervalStyle = sql_standard", "INSERT INTO c VALUES ('-1 2:03:04')", "COMMIT")},
	})
}

func TestKeysAreNotKeptUnderLogicalDecoding(t *testing.T) {
	t.Parallel()
	db := testdb.NewOn(t, testdb.Private(t, pgtest.Options{Settings: map[string]string{"wal_level": "logical"}}), deferred)
	c := Dial(t, db.URLVia(StartProxy(t, db.Server.Addr(), "--min-rows", "1").Addr))
	c.MustQuery("SELECT pg_create_logical_replication_slot('s', 'test_decoding', true)")
	TakeChecks(t, db)
	c.Run(insertKey("3"), Query("BEGIN"), insertKey("3"), Query("SET LOCAL work_mem = '8MB'", "COMMIT"))
	updates := c.MustQuery("SELECT data FROM pg_logical_slot_get_changes('s', NULL, NULL) WHERE data LIKE '%UPDATE%'").Rows()
	if checks := TakeChecks(t, db); len(updates) > 0 || checks != (Checks{Native: 2, Lookups: 1}) {
		t.Errorf("the stream has %q, and the server counts %+v", updates, checks)
	}
}

func TestScriptsWithALateError(t *testing.T) {
	t.Parallel()
	const family = thousand + "CREATE TABLE c (id int, pid int REFERENCES p); CREATE SEQUENCE n;"
	late := func(name, errors string, steps ...string) Case {
		return Case{Name: name, Setup: family, Errors: errors, Script: Query(slices.Concat(steps, []string{"INSERT INTO c VALUES (0, 1)", "END"})...)}
	}
	cases := withDefaults([]Case{
		late("after a savepoint", "42601", "BEGIN", "SAVEPOINT a", "SAVEPOINT a; "+many("1")+"; selec 1", "ROLLBACK TO a"),
		late("after a savepoint that follows the load", "42601", "BEGIN", "SAVEPOINT a", many("1")+"; SAVEPOINT a; "+many("1")+"; selec 1", "ROLLBACK TO a"),
		late("after a release", "42601", "BEGIN", "SAVEPOINT a", "RELEASE a; "+many("1")+"; selec 1", "ROLLBACK TO a"),
		late("in a function's body", "42601 25P02", "BEGIN; "+many("1")+"; CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'selec'; COMMIT"),
		late("after a PREPARE", "42601", "PREPARE s AS SELECT 1; "+many("1")+"; selec 1", "PREPARE s AS SELECT 2"),
		late("after setval and a lock", "42601", "SELECT setval('n', 50), pg_advisory_lock(1); "+many("1")+"; selec 1",
			"SELECT nextval('n'), (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())"),
		late("a sound script", "", "BEGIN; DELETE FROM c; SET LOCAL work_mem = '8MB'; "+many("1")+"; COMMIT"),
	})
	cases[len(cases)-1].Want = Batched
	CompareAll(t, cases)
}
