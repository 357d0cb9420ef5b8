package loads

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
)

func TestEachDeferredKeyKeepsItsOwnMode(t *testing.T) {
	t.Parallel()
	const twoNames = parent + `CREATE TABLE c (id int, pid int) PARTITION BY LIST (id);
		CREATE TABLE c1 PARTITION OF c (CONSTRAINT k1 FOREIGN KEY (pid) REFERENCES p INITIALLY DEFERRED) FOR VALUES IN (1);
		CREATE TABLE c2 PARTITION OF c (CONSTRAINT k2 FOREIGN KEY (pid) REFERENCES p INITIALLY DEFERRED) FOR VALUES IN (2);`
	const threeNames = twoNames + "ALTER TABLE c ADD CONSTRAINT top FOREIGN KEY (pid) REFERENCES p INITIALLY DEFERRED"
	const load = "INSERT INTO c2 VALUES (2, 1), (2, 9)"
	ended := func(sql string) []Message { return append(Statement(sql), &pgproto3.Sync{}) }
	CompareAll(t, []Case{
		{Name: "by a partition's name", Setup: twoNames, Errors: orphan, Want: HandedBack, Script: Query("BEGIN", load, "SET CONSTRAINTS k2 IMMEDIATE", "END")},
		{Name: "by another partition's name", Setup: twoNames, Want: HandedBack,
			Script: Query("BEGIN", load, "SET CONSTRAINTS k1 IMMEDIATE", "INSERT INTO p VALUES (9)", "END")},
		{Name: "by the partitioned table's name", Setup: threeNames, Errors: orphan, Want: HandedBack, Script: Query("BEGIN", load, "SET CONSTRAINTS top IMMEDIATE", "END")},
		{Name: "by one of its names, before the load", Setup: twoNames, Errors: orphan, Want: Declined("deferred_key"),
			Script: Query("BEGIN", "SET CONSTRAINTS k2 IMMEDIATE", load, "END")},
		{Name: "a mode ends with its pipeline's Sync", Setup: parent + "CREATE TABLE c (id int, pid int REFERENCES p DEFERRABLE)", Errors: orphan, Script: Steps(
			Send(slices.Concat(Statement("SET CONSTRAINTS ALL DEFERRED"), ended("SELECT 1"),
				Statement("INSERT INTO c VALUES (1, 1), (2, 9)"), ended("INSERT INTO p VALUES (9)"))...), Await(Ready, Ready))},
		{Name: "or follows a BEGIN that was skipped", Setup: parent + "CREATE TABLE c (id int, pid int REFERENCES p DEFERRABLE)", Errors: "22012 " + orphan, Script: Steps(
			Send(slices.Concat(Statement("SELECT 1/0"), ended("BEGIN"), ended("SET CONSTRAINTS ALL DEFERRED"), ended("BEGIN"), ended("INSERT INTO c VALUES (1, 1), (2, 9)"))...),
			Await(Ready, Ready, Ready, Ready), Query("ROLLBACK"))},
		{Name: "it is altered after its rows were rolled back", Setup: deferred, Want: Batched, Script: Steps(Query("BEGIN", "SAVEPOINT s"), insertKey("9"),
			Query("ROLLBACK TO s", "ALTER TABLE c ALTER CONSTRAINT fk NOT DEFERRABLE"), insertKey("3"), Query("COMMIT"))},
		handedBack("it is altered on the partitioned table", threeNames, inTransaction(func(key string) Step {
			return Query("INSERT INTO c2 VALUES (2, 1), (2, "+key+")", "ALTER TABLE c ALTER CONSTRAINT top DEFERRABLE INITIALLY IMMEDIATE")
		})),
		{Name: "a key that no row changed holds up no DDL", Want: Declined("deferred_key"),
			Setup:  deferred + "ALTER TABLE c ADD CONSTRAINT other FOREIGN KEY (id) REFERENCES p INITIALLY DEFERRED, ADD n serial UNIQUE; INSERT INTO c VALUES (1, 1), (2, 1)",
			Script: Query("BEGIN", "UPDATE c SET pid = 2, id = id", "SET CONSTRAINTS fk IMMEDIATE", "ALTER TABLE c ADD x int", "COMMIT")},
	})
}

func TestDeferredKeysCostNothingMore(t *testing.T) {
	t.Parallel()
	Role(t, "plain")
	sync := &pgproto3.Sync{}
	supply := func(first string) string {
		return deferred + `CREATE TABLE job (n int);
			CREATE FUNCTION supply() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN ` + first + `; INSERT INTO p VALUES (9); RETURN NULL; END$$;
			CREATE CONSTRAINT TRIGGER t AFTER INSERT ON job INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION supply()`
	}
	pending := Steps(Query("BEGIN", "INSERT INTO job VALUES (1)"), insertKey("9"))
	churn := func(r *Run) {
		r.Aside().Send(Q(`DO $$BEGIN WHILE NOT EXISTS (TABLE c) AND clock_timestamp() < statement_timestamp() + '5s' LOOP
			CREATE OR REPLACE FUNCTION pg_temp.unrelated() RETURNS int LANGUAGE sql AS 'SELECT 1'; COMMIT; PERFORM pg_sleep(0.002); END LOOP; END$$`))
		pause(r)
	}
	CompareAll(t, []Case{
		{Name: "a SET whose Parse is not yet answered", Setup: deferred, Want: HandedBack, Script: Steps(Query("BEGIN"), insertKey("3"),
			Send(Parse("a", "SET LOCAL work_mem = '8MB'"), sync, Bind("a"), Execute(), sync), Await(Ready, Ready), noParentLocked, Query("COMMIT"))},
		{Name: "another's functions keep changing", Setup: deferred, Want: Batched, Script: Steps(
			Query("BEGIN"), insertKey("3"), churn, Query("COMMIT"), func(r *Run) { r.Aside().Await(Ready) })},
		{Name: "a pending trigger raises a notice", Setup: supply("RAISE NOTICE 'supplied'"), Want: HandedBack, Script: Steps(pending, Query("COMMIT"))},
		{Name: "a pending trigger raises a notice at a Sync", Setup: supply("RAISE NOTICE 'supplied'"), Want: HandedBack,
			Script: Synced(append(Statement("INSERT INTO job VALUES (1)"), Statement("INSERT INTO c VALUES (1, 1), (2, 9)")...)...)},
		{Name: "a pending trigger is timed by SET CONSTRAINTS", Setup: supply("PERFORM pg_sleep(5)"), Errors: "57014", Tolerate: onlyErrorAndStatus,
			Script: Steps(pending, Query("SET LOCAL statement_timeout = 300", "SET CONSTRAINTS ALL IMMEDIATE", "COMMIT"))},
		{Name: "a pending trigger outlasts the timeout", Setup: supply("PERFORM pg_sleep(1.1)"), Want: HandedBack,
			Script: Steps(pending, Query("SET LOCAL statement_timeout = 1000", "COMMIT"))},
		{Name: "an error does not show the key to a role that commits and may not read it", Setup: deferred, Errors: orphan, Want: HandedBack,
			Script: Steps(Query("BEGIN"), insertKey("9"), Query("SET LOCAL ROLE plain", "COMMIT"))},
		{Name: "more tables than the ledger holds", Errors: orphan, Want: All(Batched, Reason("deferred_key")),
			Setup:  parent + lines(65, "CREATE TABLE c%d (pid int REFERENCES p INITIALLY DEFERRED)", ";"),
			Script: Steps(Query("BEGIN"), Query(strings.Split(lines(64, "INSERT INTO c%d VALUES (1)", ";"), ";")...), Query("INSERT INTO c65 VALUES (9)", "COMMIT"))},
		{Name: "many missing keys take few scans", Setup: deferred, Want: Batched, Script: Query(
			"BEGIN", "INSERT INTO c SELECT g, g FROM generate_series(1, 500) g", "DELETE FROM c WHERE pid > 250",
			"INSERT INTO p SELECT generate_series(4, 249)", "SAVEPOINT s", "SET CONSTRAINTS ALL IMMEDIATE", "ROLLBACK TO s",
			"SELECT seq_scan < 20 FROM pg_stat_xact_user_tables WHERE relname = 'c'", "ROLLBACK"), Errors: orphan},
	})
}
