package loads

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
)

const immediateMany = thousand + "CREATE TABLE c (id int, pid int REFERENCES p);"

func TestAHandBackLeavesOtherRowsAlone(t *testing.T) {
	t.Parallel()
	unchecked := func(name, off, on string) Case {
		return Case{Name: name, Setup: deferred, Want: Declined("deferred_key"),
			Script: Steps(Query("BEGIN", off, "INSERT INTO c VALUES (0, 5000)", on), copyKey("1"), Query("SET LOCAL work_mem = '8MB'", "COMMIT"))}
	}
	const replica = "SET session_replication_role = replica"
	CompareAll(t, []Case{
		unchecked("SET", replica, "SET session_replication_role = origin"),
		unchecked("RESET ALL", replica, "RESET ALL; SET CONSTRAINTS ALL DEFERRED"),
		unchecked("set_config", replica, "SELECT set_config('session_replication_role', 'origin', false)"),
		unchecked("ENABLE TRIGGER", "ALTER TABLE c DISABLE TRIGGER ALL", "ALTER TABLE c ENABLE TRIGGER ALL"),
		{Name: "an earlier row's ctid", Setup: deferred, Want: Reason("deferred_key"), Script: func(r *Run) {
			r.Query("BEGIN")
			ctid := r.Query("INSERT INTO c VALUES (0, 1) RETURNING ctid").Rows()[0]
			Steps(copyKey("3"), Query("UPDATE c SET pid = 2 WHERE ctid = '"+ctid+"'", "COMMIT"))(r)
		}},
		{Name: "a quoted ctid", Setup: deferred, Want: HandedBack, Script: func(r *Run) {
			Query("BEGIN", "INSERT INTO c VALUES (1, 1), (2, 2)")(r)
			shown := len(r.Replies)
			ctid := r.Query(`SELECT "ctid" FROM c WHERE id = 1`).Rows()[0]
			r.Replies = r.Replies[:shown]
			Query("SET LOCAL work_mem = '8MB'", `DELETE FROM c WHERE "ctid" = '`+ctid+"'", "COMMIT")(r)
		}},
		{Name: "a prepared load returns ctid", Setup: deferred, Want: Reason("deferred_key"), Script: Steps(
			Query("BEGIN"), Extended("INSERT INTO c SELECT 0, 1 RETURNING ctid"), copyKey("3"), Query("DELETE FROM c WHERE ctid = '(0,1)'", "COMMIT"))},
		{Name: "a new table holds a ctid", Setup: deferred, Want: Reason("deferred_key"), Script: Steps(
			Query("BEGIN", "INSERT INTO c VALUES (0, 1)", "CREATE TEMP TABLE t AS SELECT ctid a FROM c"), copyKey("3"), Query("DELETE FROM c WHERE ctid IN (TABLE t)", "COMMIT"))},
		{Name: "an old row breaks a CHECK", Setup: deferred + "INSERT INTO c VALUES (-1, NULL); SET CONSTRAINTS ALL IMMEDIATE; ALTER TABLE c ADD CHECK (id > 0) NOT VALID", Want: Declined("deferred_key"), Script: Steps(
			Query("BEGIN", "ALTER TABLE c ADD n float DEFAULT random()", "ALTER TABLE c DROP n"), copyKey("3"), Query("SET LOCAL work_mem = '8MB'", "COMMIT"))},
		{Name: "a prepared statement reads ctid", Setup: deferred, Want: Declined("deferred_key"), Script: func(r *Run) {
			Query("PREPARE f AS SELECT ctid FROM c WHERE id = 1", "BEGIN", "INSERT INTO c VALUES (1, 1), (2, 2)")(r)
			Query("UPDATE c SET pid = 2 WHERE ctid = '"+r.Query("EXECUTE f").Rows()[0]+"'", "COMMIT")(r)
		}},
		{Name: "one key of two was immediate", Want: Batched,
			Setup:  parent + "CREATE TABLE c (id int REFERENCES p DEFERRABLE, pid int CONSTRAINT late REFERENCES p INITIALLY DEFERRED)",
			Script: Query("BEGIN", "INSERT INTO c VALUES (1, 1), (2, 2)", "SET CONSTRAINTS ALL DEFERRED", "SET CONSTRAINTS late IMMEDIATE", "CREATE INDEX ON c (id)", "COMMIT")},
		{Name: "the load returns xmin", Setup: deferred, Want: Declined("deferred_key"), Script: func(r *Run) {
			r.Query("BEGIN; SAVEPOINT a")
			shown := len(r.Replies)
			xmin := r.Query("INSERT INTO c VALUES (1, 1), (2, 2) RETURNING xmin").Rows()[0]
			r.Replies = r.Replies[:shown]
			Query("RELEASE a", "SET LOCAL work_mem = '8MB'", "COMMIT", "SELECT count(*) FROM c WHERE xmin = '"+xmin+"'")(r)
		}},
	})
}

func TestRowVersionsOutOfTheGatesSight(t *testing.T) {
	t.Parallel()
	const places, other = "CREATE TABLE places (a tid);", "SET LOCAL work_mem = '8MB'"
	function := func(body string) string {
		return "CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$" + body + "$$;"
	}
	const keep, purge = "INSERT INTO places SELECT ctid FROM c", "DELETE FROM c WHERE ctid IN (TABLE places)"
	padding := "/*" + strings.Repeat(" ", 5000) + "*/"
	// The places differ, so they are not left in the table.
	later := func(name, setup string, want Outcome, sql ...string) Case {
		return Case{Name: name, Setup: deferredMany + places + setup, Want: want, Script: Steps(Query("BEGIN", many("1")), Query(sql...), Query("DELETE FROM places", "COMMIT"))}
	}
	earlier := func(name string, look Step, use string) Case {
		return Case{Name: name, Setup: deferredMany + places, Want: Declined("deferred_key"), Script: Steps(
			Query("BEGIN", "INSERT INTO c VALUES (0, 1)"), look, Copy("COPY c FROM STDIN", lines(20000, "%d\t1", "\n")), Query(other, use, "DELETE FROM places", "COMMIT"))}
	}
	left := Declined("deferred_key")
	compareByDefault(t, append([]Case{
		later("a view", "CREATE VIEW v AS SELECT ctid AS a FROM c", left, "INSERT INTO places TABLE v", purge),
		later("a function", function("BEGIN "+keep+"; END"), left, "SELECT f()", purge),
		later("a function's cursor", function("DECLARE k refcursor = 'k'; BEGIN OPEN k FOR SELECT id FROM c FOR UPDATE; END"), left, "SELECT f()", other, "MOVE ALL IN k"),
		later("a cursor that it builds", function("DECLARE k refcursor = 'k'; q text = 'TABLE c FOR UPDATE'; BEGIN OPEN k FOR EXECUTE q; END"), left, "SELECT f()", other, "MOVE ALL IN k"),
		later("a function that locks without one", function("BEGIN PERFORM FROM p FOR UPDATE; END"), Accelerated, "SELECT f()"),
		later("the middle of a long statement", "", HandedBack, padding+keep+padding, purge),
		later("a function's argument", "CREATE FUNCTION run(s text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE s; END'", HandedBack, "SELECT run('"+keep+"')", purge),
		{Name: "a cursor that follows a rollback in one Query", Setup: deferredMany, Want: Reason("deferred_key"), Script: Steps(Query("BEGIN", many("1"),
			"ROLLBACK; BEGIN; INSERT INTO c VALUES (0, 1); DECLARE k CURSOR FOR SELECT id FROM c FOR UPDATE"),
			Copy("COPY c FROM STDIN", lines(20000, "%d\t1", "\n")), Query(other, "FETCH ALL FROM k", "COMMIT"))},
		{Name: "a Bind takes its snapshot after the hand-back", Setup: deferredMany, Want: HandedBack, Script: Steps(Query("BEGIN", many("1")),
			Extended("SELECT xmin IS NULL AS enabled, id AS trigger_at FROM c WHERE id = 7 FOR UPDATE"), Query("COMMIT"))},
		{Name: "a name that only holds the letters", Setup: deferredMany + "ALTER TABLE c RENAME id TO productid", Want: Accelerated,
			Script: Query("BEGIN", "DO 'BEGIN PERFORM productid FROM c; END'", many("1"), "SELECT max(productid) FROM c", "COMMIT")},
		earlier("a DO", Query("DO $$BEGIN "+keep+"; END$$"), purge),
		earlier("a cursor", Query("DECLARE k CURSOR FOR SELECT id FROM c FOR /* a */ UPDATE"), "FETCH ALL FROM k"),
		earlier("a portal", Synced(Parse("", "SELECT id FROM c FOR UPDATE"), &pgproto3.Bind{DestinationPortal: "k"}), "FETCH ALL FROM k"),
		{Name: "a cursor that locks nothing", Setup: deferredMany, Want: Accelerated,
			Script: Query("BEGIN", "DECLARE k CURSOR WITH HOLD FOR SELECT id FROM p", many("1"), "FETCH k", "CLOSE k", "COMMIT")},
		{Name: "a function that is made between two transactions", Setup: deferredMany + places, Want: Reason("deferred_key"), Script: Steps(
			Query("BEGIN", many("1"), "COMMIT"), Aside(function("BEGIN "+keep+"; END")), Query("BEGIN", many("1"), "SELECT f()", purge, "DELETE FROM places", "COMMIT"))},
	}, since(t, 14,
		later("a body that is kept as a tree", "CREATE FUNCTION f() RETURNS void LANGUAGE sql BEGIN ATOMIC "+keep+"; END", left, "SELECT f()", purge),
	)...)...)

	// A second hand-back would move the rows again. The statement must not quietly miss them, and its retry must succeed.
	r := RunProxied(t, Case{Setup: deferred, Script: func(r *Run) {
		for range 2 {
			Query("BEGIN", "INSERT INTO c VALUES (1, 1), (2, 2)", "SAVEPOINT a")(r)
			ctid := r.Query("SELECT ctid FROM c WHERE id = 1").Rows()[0]
			Query("ROLLBACK TO a", "DELETE FROM c WHERE ctid = '"+ctid+"'", "COMMIT")(r)
		}
	}})
	if !slices.Equal(r.Replies.Errors(), []string{"40001"}) || !slices.Contains(r.Replies.Tags(), "DELETE 1") {
		t.Errorf("want one 40001, and then the row:\n%s", r.Replies)
	}
}

func TestTheEndOfAScript(t *testing.T) {
	t.Parallel()
	const pending = immediateMany + `CREATE TABLE job (n int);
		CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE NOTICE 'due'; PERFORM 1 / NEW.n; RETURN NULL; END$$;
		CREATE CONSTRAINT TRIGGER t AFTER INSERT ON job INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION tell()`
	compareByDefault(t,
		Case{Name: "a deferred trigger's notice", Setup: pending, Want: Accelerated, Script: Query("INSERT INTO job VALUES (1);" + many("1"))},
		Case{Name: "and its error", Setup: pending, Want: Accelerated, Script: Query(many("1") + "; INSERT INTO job VALUES (0) RETURNING n")},
		Case{Name: "a notification", Setup: pending, Want: Accelerated, Script: Query("LISTEN x", "INSERT INTO job VALUES (1);"+many("1")+"; NOTIFY x")},
		Case{Name: "a domain's default sees all of it", Setup: immediateMany + "CREATE DOMAIN said AS text DEFAULT current_query(); CREATE TABLE log (q said)", Want: Native,
			Script: Query(many("1") + "; INSERT INTO log DEFAULT VALUES")},
		Case{Name: "a second BEGIN needs no snapshot taken", Setup: immediateMany, Script: Query("BEGIN READ ONLY", "BEGIN READ WRITE;"+many("1")+"; COMMIT")},
		Case{Name: "a setting that ends with it", Setup: pending, Want: Accelerated, Script: Query("SET LOCAL application_name = 'x';" + many("1") + "; SELECT 1")},
	)
}

func TestAQueryThatRollsBackToASavepoint(t *testing.T) {
	t.Parallel()
	const log = `CREATE TABLE log (q text DEFAULT current_query());`
	compareByDefault(t,
		Case{Name: "with a syntax error", Setup: deferredMany, Want: Batched, Script: Query("BEGIN", many("1"), "SAVEPOINT a", "INSERT INTO p VALUES (0)", "SAVEPOINT b",
			"ROLLBACK TO a; SELEC", "ROLLBACK TO b", "COMMIT")},
		Case{Name: "with a syntax error and a commit", Setup: deferredMany, Want: Batched, Script: Query("BEGIN", many("1"), "SAVEPOINT a", "INSERT INTO p VALUES (0)", "SAVEPOINT b",
			"ROLLBACK TO a; SELECT FROM FROM; COMMIT", "ROLLBACK TO b", "COMMIT")},
		Case{Name: "with a syntax error in its SET", Setup: deferredMany, Want: Batched, Script: Query("BEGIN", many("1"), "SAVEPOINT a", "INSERT INTO p VALUES (0)", "SAVEPOINT b",
			"ROLLBACK TO a; CREATE TABLE t (); SET CONSTRAINTS ALL IMMEDIATE NOW", "ROLLBACK TO b", "COMMIT")},
		Case{Name: "in a failed block, with current_query", Setup: deferredMany + log, Want: Batched, Script: Query("BEGIN", many("1"), "SAVEPOINT a", "SELECT 1/0",
			"ROLLBACK TO a; INSERT INTO log DEFAULT VALUES", "COMMIT")},
	)
}

// Postgres refuses such DDL for its pending checks. It may succeed where the Query cannot be cut, but must leave no orphan.
func TestDDLAfterARollbackInOneQuery(t *testing.T) {
	t.Parallel()
	for _, ddl := range []string{"ALTER TABLE c ADD n int", "ALTER TABLE c DISABLE TRIGGER ALL", "ALTER TABLE c ALTER pid TYPE bigint"} {
		c := Case{Setup: deferred, Script: Steps(Query("BEGIN"), insertKey("9"), Query("SAVEPOINT a", "COPY (SELECT) TO STDOUT; ROLLBACK TO a; "+ddl, "COMMIT"))}
		if direct, proxied := RunDirect(t, c), RunProxied(t, c); len(proxied.Replies.Errors()) != 1 || !slices.Equal(direct.Stored, proxied.Stored) {
			t.Errorf("%s: stored %q, with errors %q", ddl, proxied.Stored, proxied.Replies.Errors())
		}
	}
}

func TestASyntaxErrorTakesNoSnapshot(t *testing.T) {
	t.Parallel()
	after := func(name, sql string) Case {
		return Case{Name: name, Setup: immediateMany, Script: Query("BEGIN", "SAVEPOINT a", sql, "ROLLBACK TO a", "RELEASE a", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "COMMIT")}
	}
	compareByDefault(t,
		after("a script", many("1")+"; SELEC"),
		after("one statement", many("1")+" WHERE WHERE"),
		after("a list", "INSERT INTO c VALUES "+lines(9000, "(%d, 1)", ",")+" ON CONFLICT DO NOTHIN"),
		after("several lists", lines(3, "INSERT INTO c VALUES (%d, 1)"+strings.Repeat(", (0, 1)", 3000), ";")+" ON CONFLICT DO NOTHIN"),
		after("a COPY", "COPY c FROM STDIN WITH WITH"),
		Case{Name: "a sound load", Setup: immediateMany, Want: Accelerated, Script: Query("BEGIN", "SAVEPOINT a", many("1"), "COMMIT")},
	)
}

// From 18 such a Query does not end the pipeline's transaction, which the server then reports as a block.
func TestAQueryInAPipeline(t *testing.T) {
	t.Parallel()
	const good, bad = "INSERT INTO c VALUES (1, 1), (2, 2)", "INSERT INTO c VALUES (1, 1), (2, 9)"
	var cases []Case
	for name, sql := range map[string]string{"an empty Query": "", "a SELECT": "SELECT 1"} {
		opening := Steps(Flushed(CommandComplete, Statement("INSERT INTO p VALUES (0)")...), Query(sql))
		for rest, step := range map[string]Step{
			"a load":         Query(good),
			"a script":       Query("SELECT 1;" + good),
			"an Execute":     Extended(good),
			"an orphan":      Extended(bad),
			"a block":        Query("BEGIN", bad, "COMMIT"),
			"a later parent": Steps(Flushed(CommandComplete, Statement(bad)...), Query(sql), Extended("INSERT INTO p VALUES (9)")),
		} {
			cases = append(cases, Case{Name: name + ", then " + rest, Setup: deferred, Errors: AnyErrors, Script: Steps(opening, step, Synced(), Query("SELECT count(*) FROM c"))})
		}
	}
	CompareAll(t, append(cases, Case{Name: "the next transaction", Setup: deferred, Want: Accelerated, Script: Steps(
		Flushed(CommandComplete, Statement("SELECT 1")...), Query(""), Extended("SELECT 2"), Query(good))}))
}

func TestCodeThatCatchesACancel(t *testing.T) {
	t.Parallel()
	// The server signals a backend twice for one request, so the second may be caught too.
	const catcher = `CREATE FUNCTION nap() RETURNS int LANGUAGE plpgsql AS $$BEGIN
		BEGIN PERFORM pg_advisory_xact_lock(1); RETURN 1; EXCEPTION WHEN query_canceled THEN PERFORM pg_sleep(0.3); RETURN 2; END;
		EXCEPTION WHEN query_canceled THEN PERFORM pg_sleep(0.3); RETURN 2; END$$;`
	cancelled := func(name, setup string, steps ...string) Case {
		last := len(steps) - 1
		return Case{Name: name, Setup: setup + catcher, Script: Steps(Aside("SELECT pg_advisory_lock(1)"), Query(steps[:last]...),
			Send(Q(steps[last])), AwaitBlocked(), Cancel(), Await(Ready), Query("END"))}
	}
	compareByDefault(t,
		cancelled("in a load", immediateMany, many("nap()")),
		cancelled("in a small load", immediateMany, "INSERT INTO c SELECT 1, nap()"),
		Case{Name: "in a small COPY", Setup: immediateMany + catcher + "ALTER TABLE c ALTER id SET DEFAULT nap()", Script: Steps(Aside("SELECT pg_advisory_lock(1)"),
			Send(Q("COPY c (pid) FROM STDIN")), Await(CopyIn), Send(CopyData("1\n")[0], &pgproto3.CopyDone{}), AwaitBlocked(), Cancel(), Await(Ready))},
		cancelled("in a script", immediateMany, many("1")+"; SELECT nap()"),
		cancelled("after a hand-back", deferredMany, "BEGIN", many("1"), "DO 'BEGIN PERFORM nap(); END'"),
		cancelled("after a commit", deferredMany, "BEGIN", many("1"), "COMMIT; SELECT nap()"),
	)
}
