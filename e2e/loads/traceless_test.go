package loads

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

func compareByDefault(t *testing.T, cases ...Case) {
	for i := range cases {
		cases[i].Errors, cases[i].Flags = AnyErrors, defaultFlags
	}
	CompareAll(t, cases)
}

func TestQuestionsChangeNothing(t *testing.T) {
	t.Parallel()
	const small = "INSERT INTO c SELECT 1, 1"
	const queries = `CREATE TABLE log (q text); CREATE TABLE t (n int);
		CREATE FUNCTION lq() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO log VALUES (current_query()); RETURN NULL; END';
		CREATE TRIGGER lq AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION lq();`
	compareByDefault(t,
		Case{Name: "estimate after an extended COPY", Setup: family + "CREATE TABLE t (n int)", Script: Steps(
			Send(append(Statement("COPY t FROM STDIN"), &pgproto3.Sync{})...), Await(CopyIn), Send(append(CopyData("7\n"), &pgproto3.CopyDone{})...),
			Extended("INSERT INTO c SELECT n, 1 FROM t"))},
		Case{Name: "unnamed statement after a failed COPY", Setup: family, Script: Steps(Copy("COPY c FROM STDIN", "x\t1\n"), Synced(DescribeStatement("")))},
		Case{Name: "current_query in a script", Setup: family + queries, Script: Query(small + "; INSERT INTO t VALUES (1)")},
		Case{Name: "locks after a failed question", Setup: family, Script: Steps(Aside("BEGIN; LOCK c"),
			Query("BEGIN", "SET LOCAL lock_timeout = 50", "UPDATE p SET note = 'x' WHERE false", "SELECT FROM p FOR UPDATE", small),
			func(r *Run) {
				r.Replies = append(r.Replies, r.Aside().Query("SELECT id FROM p FOR UPDATE SKIP LOCKED")...)
			}, Aside("END"), Query("ROLLBACK"))},
	)
}

func TestAHandBackChangesNothing(t *testing.T) {
	t.Parallel()
	const setting = "SET LOCAL work_mem = '8MB'"
	compareByDefault(t,
		Case{Name: "cursor for update", Want: HandedBack, Setup: deferredMany, Script: Query("BEGIN", many("1"), "DECLARE k CURSOR FOR SELECT id FROM c WHERE id < 3 FOR UPDATE", setting, "FETCH ALL k", "COMMIT")},
		Case{Name: "ctid", Want: HandedBack, Setup: deferredMany, Script: Query("BEGIN", "CREATE TEMP TABLE d (t tid)", many("1"), "INSERT INTO d SELECT ctid FROM c WHERE id = 1", setting, "DELETE FROM c WHERE ctid IN (TABLE d)", "COMMIT")},
		Case{Name: "a check that ages", Want: Declined("deferred_key"), Setup: deferredMany + "ALTER TABLE c ADD CHECK (current_setting('my.x') = 'a')", Script: Query("BEGIN", "SET LOCAL my.x = 'a'", many("1"),
			"WITH s AS (SELECT set_config('my.x', 'b', true)) TABLE s", setting, "COMMIT")},
		Case{Name: "a check that reads the time zone", Want: Declined("deferred_key"), Script: Query("BEGIN", "SET LOCAL timezone = 0", many("1"), "SELECT move()", setting, "COMMIT"),
			Setup: deferredMany + `ALTER TABLE c ADD at timestamptz DEFAULT '2020-01-01 23:00+00' CHECK (at::date = '2020-01-01');
				CREATE FUNCTION move() RETURNS void LANGUAGE plpgsql AS 'BEGIN SET LOCAL timezone = 9; END'`},
		Case{Name: "DDL on a table that refers to the load's", Want: HandedBack, Script: Query("BEGIN", "UPDATE c SET id = id", many("1"), "DROP TABLE o", setting, "COMMIT"),
			Setup: thousand + `CREATE TABLE c (id int PRIMARY KEY, pid int); INSERT INTO c VALUES (-1, 5000);
				ALTER TABLE c ADD FOREIGN KEY (pid) REFERENCES p INITIALLY DEFERRED NOT VALID; CREATE TABLE o (cid int REFERENCES c)`},
		Case{Name: "unreadable text after a rollback", Want: HandedBack, Setup: deferredMany, Script: Query("BEGIN", many("1"), "SAVEPOINT a", "ROLLBACK TO a; CREATE TABLE z (atomic bool)", "COMMIT")},
		Case{Name: "DDL on a table that the load's inherits from", Want: HandedBack, Script: Query("BEGIN", many("1"), "ALTER TABLE base ADD CHECK (id > 10) NOT VALID", setting, "COMMIT"),
			Setup: thousand + "CREATE TABLE base (id int); CREATE TABLE c (id int, pid int REFERENCES p DEFERRABLE) INHERITS (base)"},
		Case{Name: "its replica identity is dropped", Want: HandedBack, Script: Query("BEGIN", many("1"), "DROP INDEX i", setting, "COMMIT"),
			Setup: thousand + `CREATE TABLE c (id int NOT NULL, pid int REFERENCES p DEFERRABLE); CREATE UNIQUE INDEX i ON c (id);
				ALTER TABLE c REPLICA IDENTITY USING INDEX i; SET LOCAL client_min_messages = error; CREATE PUBLICATION changes FOR TABLE c`},
		Case{Name: "a rollback restores a setting", Want: HandedBack, Setup: deferredMany + "CREATE TABLE n (t text)", Script: Query("BEGIN", many("1"), "SAVEPOINT a",
			"SET LOCAL standard_conforming_strings = off", `ROLLBACK TO a; SET CONSTRAINTS ALL IMMEDIATE; INSERT INTO n VALUES ('a\\b')`, "COMMIT")},
		Case{Name: "an accent and an END after a rollback", Want: Accelerated, Setup: deferredMany, Script: Query("BEGIN", many("1"), "SAVEPOINT a", "ROLLBACK TO a; SELECT CASE WHEN true THEN 'é'\nEND", "COMMIT")},
		Case{Name: "immediate after a rollback", Want: HandedBack, Setup: deferredMany, Script: Query("BEGIN", many("5000"), "SAVEPOINT a", "ROLLBACK TO a; SET CONSTRAINTS ALL IMMEDIATE", "COMMIT")},
		Case{Name: "DDL after a rollback", Want: HandedBack, Setup: deferredMany, Script: Query("BEGIN", many("5000"), "SAVEPOINT a", "ROLLBACK TO a; ALTER TABLE c DROP CONSTRAINT fk", "COMMIT")},
		Case{Name: "rewrite after a rollback", Want: HandedBack, Setup: deferredMany, Script: Query("BEGIN", many("5000"), "SAVEPOINT a", "ROLLBACK TO a; ALTER TABLE c DISABLE TRIGGER ALL", "COMMIT")},
		Case{Name: "trigger after a rollback", Want: HandedBack, Setup: deferredMany + audit, Script: Query("BEGIN", many("1"), "SAVEPOINT a", "ROLLBACK TO a; CREATE TRIGGER t AFTER UPDATE ON c EXECUTE FUNCTION audit()", setting, "COMMIT")},
		Case{Name: "mode of an earlier transaction", Want: Native, Setup: thousand + "CREATE TABLE c (id int, pid int REFERENCES p DEFERRABLE)", Script: Steps(
			Send(Q("SET CONSTRAINTS ALL DEFERRED; SELECT pg_sleep(0.1)"), Q("BEGIN")), Await(Ready, Ready), Query(many("5000"), "COMMIT"))},
	)
}

func TestKeysThatWereProvedAtTheLoad(t *testing.T) {
	t.Parallel()
	const immediate = thousand + "CREATE TABLE c (id int, pid int CONSTRAINT fk REFERENCES p DEFERRABLE);"
	compareByDefault(t,
		Case{Name: "proved, deferred, then DDL", Want: HandedBack, Setup: immediate, Script: Query("BEGIN", many("1"), "SET CONSTRAINTS ALL DEFERRED", "CREATE INDEX ON c (pid)", "COMMIT")},
		Case{Name: "proved, then parents deleted with triggers off", Want: HandedBack, Setup: immediate, Script: Query("BEGIN", many("1"), "SET LOCAL session_replication_role = replica", "DELETE FROM p", "COMMIT")},
		Case{Name: "proved, then a setting that a check reads", Want: Native, Setup: immediate + "ALTER TABLE c ADD CHECK (current_setting('my.x') = 'a')", Script: Query("BEGIN", "SET LOCAL my.x = 'a'", many("1"), "SET LOCAL my.x = 'b'", "DO 'BEGIN END'", "COMMIT")},
		Case{Name: "proved, then a locking portal", Want: HandedBack, Setup: immediate, Script: Steps(Query("BEGIN", many("1")),
			Synced(Parse("", "SELECT id FROM c WHERE id < 4 FOR UPDATE"), &pgproto3.Bind{DestinationPortal: "x"}, &pgproto3.Execute{Portal: "x", MaxRows: 1}),
			Query("DO 'BEGIN END'"), Synced(&pgproto3.Execute{Portal: "x"}), Query("COMMIT"))},
	)
}

// A cancel may strike any statement of the proxy's. It must neither leave a block open nor commit part of a script.
func TestCancelsAtAnyMoment(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, family+"CREATE SEQUENCE done")
	c, aside := Dial(t, db.URLVia(SharedProxy(t, "--min-rows", "3").Addr)), Dial(t, db.URL())
	if Pooled() {
		t.Skip("the client's backend is not known")
	}
	aside.Send(Q(fmt.Sprintf("DO 'BEGIN WHILE NOT (SELECT is_called FROM done) LOOP PERFORM pg_cancel_backend(%d), pg_sleep(0.001); END LOOP; END'", c.PID)))
	for run := range 300 {
		for _, rest := range []string{"WHERE false", "WHERE false; SELECT 1", "; SELECT 1/0"} {
			if replies := c.Query(fmt.Sprintf("INSERT INTO c SELECT 1, 1 AS a%d %s", run, rest)); !strings.HasSuffix(replies[len(replies)-1].Text, `"I"`) {
				t.Fatalf("a block was left open:\n%s", replies)
			}
		}
	}
	db.Exec(t, "SELECT nextval('done')")
	aside.Await(Ready)
	if rows := aside.MustQuery("SELECT count(*) FROM c").Rows()[0]; rows != "0" {
		t.Errorf("%s rows of failed scripts were committed", rows)
	}
}

func TestAHugePlanIsNotRead(t *testing.T) {
	t.Parallel()
	Compare(t, Case{Setup: family, Flags: defaultFlags, Want: Declined("below_min_rows"),
		Script: Query("INSERT INTO c SELECT g, 1 FROM generate_series(1, 5000) g WHERE g::text <> repeat('x', 2000000)")})
}

func TestScriptsThatMustStayWhole(t *testing.T) {
	t.Parallel()
	load := many("1")
	const tables = thousand + "CREATE TABLE c (id int, pid int REFERENCES p); CREATE TABLE t (n int); INSERT INTO t VALUES (1);"
	const log = "CREATE TABLE log (q text);"
	const trigger = log + `CREATE FUNCTION lq() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO log VALUES (current_query()); RETURN NULL; END';
		CREATE TRIGGER lq AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION lq();`
	const unused = "CREATE FUNCTION cq() RETURNS text LANGUAGE sql AS 'SELECT current_query()';"
	compareByDefault(t,
		Case{Name: "a slow DELETE before the next block", Setup: tables, Script: Query("BEGIN", "DELETE FROM t WHERE (SELECT pg_sleep(1.05)) IS NOT NULL; COMMIT; BEGIN",
			"SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "COMMIT")},
		Case{Name: "a name that the parser cuts", Setup: tables, Script: Query("SELECT 1; " + load + "; SELECT 1 AS " + strings.Repeat("x", 70))},
		Case{Name: "read write", Setup: tables, Script: Query("SET default_transaction_read_only = on", "BEGIN", "SET TRANSACTION READ WRITE; "+load, "COMMIT")},
		Case{Name: "not deferrable", Setup: tables, Script: Query("BEGIN", "SET TRANSACTION NOT DEFERRABLE; "+load, "COMMIT")},
		Case{Name: "isolation after a chain", Want: Batched, Setup: deferredMany, Script: Query("BEGIN", load, "SAVEPOINT a", "COMMIT AND CHAIN", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; INSERT INTO c VALUES (1, 1); COMMIT", "END")},
		Case{Name: "isolation after a rollback", Setup: deferredMany, Script: Query("BEGIN", load, "ROLLBACK; BEGIN", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; INSERT INTO c VALUES (1, 1); COMMIT", "END")},
		Case{Name: "current_query in a failed block", Want: Native, Setup: tables + trigger, Script: Query("BEGIN", "SAVEPOINT a", "SELECT 1/0", "ROLLBACK TO a; "+load+"; INSERT INTO t VALUES (2)", "COMMIT")},
		Case{Name: "current_query in a rule", Want: Native, Setup: tables + log + "CREATE RULE r AS ON INSERT TO t DO ALSO INSERT INTO log VALUES (current_query())", Script: Query(load + "; INSERT INTO t VALUES (2)")},
		Case{Name: "syntax error after a rollback", Setup: tables, Script: Query("BEGIN", "SAVEPOINT a", "INSERT INTO t VALUES (2)", "SAVEPOINT b", "ROLLBACK TO a; "+load+"; SELEC", "ROLLBACK TO b", "COMMIT")},
		Case{Name: "rollback and commit, with an audit function", Want: Batched, Setup: deferredMany + unused, Script: Query("BEGIN", load, "SAVEPOINT a", "ROLLBACK TO a; COMMIT", "END")},
		Case{Name: "xmin", Want: HandedBack, Setup: deferredMany, Script: Query("BEGIN", "CREATE TEMP TABLE d (x text)", load, "INSERT INTO d SELECT xmin::text FROM c WHERE id = 1", "SAVEPOINT a", "SET LOCAL work_mem = '8MB'",
			"UPDATE c SET pid = 7 WHERE id = 1 AND xmin::text IN (TABLE d)", "COMMIT")},
	)
	compareByDefault(t, since(t, 14, Case{Name: "current_query in an SQL body", Setup: tables + "CREATE FUNCTION cq() RETURNS text RETURN current_query(); ALTER TABLE t ADD q text DEFAULT cq()", Script: Query(load + "; INSERT INTO t VALUES (2)")})...)
}

func TestAQuestionBeforeAScriptCanTimeOut(t *testing.T) {
	t.Parallel()
	run := RunProxied(t, Case{Setup: family, Flags: defaultFlags, Script: Steps(
		Query("SET lock_timeout = 50", "TABLE c"), Aside("BEGIN; LOCK c, pg_attrdef"), Query(many("1")+"; SELECT 1"), Aside("END"), Query("SELECT 2"))})
	if got := run.Replies.Errors(); len(got) != 1 || got[0] != "55P03" {
		t.Errorf("got:\n%s", run.Replies)
	}
}
