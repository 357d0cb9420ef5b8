package loads

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
)

func TestDDLBetweenLoads(t *testing.T) {
	t.Parallel()
	const (
		otherParent = `CREATE TABLE q (id int PRIMARY KEY); INSERT INTO q VALUES (1), (9);`
		addKey      = "ALTER TABLE c ADD FOREIGN KEY (pid) REFERENCES q NOT VALID"
		partitioned = parent + otherParent + `
			CREATE TABLE c (id int, pid int REFERENCES p) PARTITION BY RANGE (id); CREATE TABLE c1 PARTITION OF c DEFAULT;`
	)
	routes := map[string]func(ddl string) Step{
		"directly":          Aside,
		"by the loader":     func(ddl string) Step { return Query(ddl) },
		"by another client": func(ddl string) Step { return func(r *Run) { Dial(r.T, r.URL).MustQuery(ddl) } },
	}
	var cases []Case
	for i, c := range []struct {
		name, setup, ddl, errors string
		want                     Outcome // of loading the key 3 afterwards
	}{
		{"a key is added", family + otherParent, addKey, orphan, Batched},
		{"a first key is added", parent + `CREATE TABLE c (id int, pid int)`, "ALTER TABLE c ADD FOREIGN KEY (pid) REFERENCES p", "", Accelerated},
		{"the key is dropped", family, "ALTER TABLE c DROP CONSTRAINT c_pid_fkey; DELETE FROM p", "", Native},
		{"the key is renamed", family, "ALTER TABLE c RENAME CONSTRAINT c_pid_fkey TO renamed; DELETE FROM c; DELETE FROM p", orphan, Batched},
		{"the key is disabled", family, "ALTER TABLE c DISABLE TRIGGER ALL; DELETE FROM c; DELETE FROM p", "", Native},
		{"a trigger is added", family + audit, "CREATE TRIGGER t AFTER INSERT ON c FOR EACH ROW EXECUTE FUNCTION audit()", "", Declined("user_trigger")},
		{"a trigger is enabled", family + audit + "CREATE TRIGGER t AFTER INSERT ON c FOR EACH ROW EXECUTE FUNCTION audit(); ALTER TABLE c DISABLE TRIGGER t",
			"ALTER TABLE c ENABLE TRIGGER t", "", Declined("user_trigger")},
		{"a trigger is dropped", family + audit + "CREATE TRIGGER t AFTER INSERT ON c FOR EACH ROW EXECUTE FUNCTION audit()", "DROP TRIGGER t ON c", "", Accelerated},
		{"a default calls a function", family + sideTable + "ALTER TABLE c ADD n int DEFAULT 0", "ALTER TABLE c ALTER n SET DEFAULT plant()", orphan, Native},
		{"a domain gains a check", family + sideTable + "CREATE DOMAIN d AS int; ALTER TABLE c ALTER id TYPE d",
			"ALTER DOMAIN d ADD CHECK (innocent(VALUE) > 0) NOT VALID", orphan, Native},
		{"an index calls a function", family + sideTable, "TRUNCATE c; CREATE INDEX ON c (innocent(id))", orphan, Native},
		{"the parent is swapped by renaming", family + otherParent, "ALTER TABLE p RENAME TO old; ALTER TABLE q RENAME TO p", "", Accelerated},
		{"the parent's columns swap names", family + "ALTER TABLE p ADD n int", "ALTER TABLE p RENAME id TO was; ALTER TABLE p RENAME n TO id", "", Accelerated},
		{"the child's columns swap names", family, "ALTER TABLE c RENAME id TO x; ALTER TABLE c RENAME pid TO id; ALTER TABLE c RENAME x TO pid;" +
			"DELETE FROM c; DELETE FROM p WHERE id = 2", orphan, Batched},
		{"the parent's schema is renamed", family + "CREATE SCHEMA a; ALTER TABLE p SET SCHEMA a", "ALTER SCHEMA a RENAME TO b", "", Accelerated},
		{"the key changes type", family, "ALTER TABLE c ALTER pid TYPE bigint", "", Accelerated},
		{"the table is made again", family + otherParent, "DROP TABLE c; CREATE TABLE c (pid int REFERENCES q, id int)", orphan, Batched},
		{"a leaf gains a key", partitioned, strings.Replace(addKey, " c ", " c1 ", 1), orphan, Batched},
		{"a leaf with its own key is attached", partitioned, "TRUNCATE c; CREATE TABLE c2 (id int, pid int REFERENCES q);" +
			"ALTER TABLE c ATTACH PARTITION c2 FOR VALUES FROM (0) TO (99)", orphan, Batched},
	} {
		for route, apply := range routes {
			if i > 0 && route != "directly" {
				continue
			}
			for kind, l := range map[string]load{"INSERT": insertKey, "COPY": copyKey} {
				want := c.want
				if kind == "COPY" && strings.Contains(c.ddl, "ATTACH") { // the partitions' keys then differ
					want = Native
				}
				cases = append(cases, Case{Name: c.name + " " + route + ", " + kind, Setup: c.setup, Errors: c.errors,
					Script: Steps(l("3"), apply(c.ddl), Expect("after the DDL", want, l("3")))})
			}
		}
	}
	const prepared = "INSERT INTO c SELECT id, abs(id) FROM v RETURNING *"
	again := func(name, ddl, errors string) Case {
		return Case{Name: name, Setup: family + sideTable + "CREATE VIEW v AS SELECT id::int2 FROM p", Errors: errors, Script: Steps(
			Expect("before the DDL", Accelerated, Synced(Parse("s", prepared), Bind("s"), Execute())), Aside(ddl), Synced(Bind("s"), Execute()), Query(prepared))}
	}
	CompareAll(t, append(cases,
		again("a source view is replaced", "CREATE OR REPLACE VIEW v AS SELECT innocent(id)::int2 AS id FROM p", times(2, orphan)),
		again("a prepared load's result gains a column", "ALTER TABLE c ADD n int", "0A000"),
		again("the target is dropped", "DROP TABLE c", "42P01 42P01"),
		Case{Name: "an overload appears", Setup: family + sideTable, Errors: orphan, Script: Steps(
			Query("INSERT INTO c VALUES (1, 1), (length(quote_literal(1)), 2)"),
			Aside("CREATE FUNCTION quote_literal(int) RETURNS text LANGUAGE sql AS 'SELECT plant()::text'"),
			Query("INSERT INTO c VALUES (1, 1), (length(quote_literal(1)), 2)"))},
		Case{Name: "DDL that is rolled back", Setup: family, Errors: orphan, Script: Steps(
			Query("BEGIN", "ALTER TABLE c DROP CONSTRAINT c_pid_fkey"), insertKey("9"), Query("ROLLBACK"), Expect("after", Batched, insertKey("9")))},
		Case{Name: "DDL and loads in one transaction", Setup: family + otherParent, Errors: orphan, Want: Batched, Script: Steps(
			Query("BEGIN"), insertKey("3"), Query(addKey), insertKey("3"), Query("COMMIT"))},
		Case{Name: "the load waits for the DDL", Setup: family + otherParent + "INSERT INTO p VALUES (9); DELETE FROM q WHERE id = 9", Errors: orphan, Script: Steps(
			insertKey("3"), Aside("BEGIN; "+addKey), starts["COPY"], AwaitBlocked(), Aside("COMMIT"), Await(Ready))},
		Case{Name: "a key is added after a REPEATABLE READ snapshot", Setup: family + otherParent, Errors: orphan, Script: Steps(
			insertKey("3"), Query("BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT 1"), Aside(addKey),
			Expect("the orphan", Declined("isolation_level"), insertKey("3")), Query("COMMIT"))},
	))
}

// Here the proxy may answer 40001 where Postgres would not, so the only demand is that it stores no orphan.
func TestDDLInMidLoad(t *testing.T) {
	t.Parallel()
	const partitioned = parent + `
		INSERT INTO p VALUES (9); CREATE TABLE q (id int PRIMARY KEY); INSERT INTO q VALUES (1);
		CREATE TABLE c (id int PRIMARY KEY, pid int REFERENCES p) PARTITION BY RANGE (id);
		CREATE TABLE c1 PARTITION OF c FOR VALUES FROM (1) TO (2);`
	for _, c := range []struct{ name, setup, ddl string }{
		{"the parent is swapped by renaming", uniqueFamily,
			"ALTER TABLE p RENAME TO old; CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1), (9)"},
		{"the parent's columns swap names", uniqueFamily + "ALTER TABLE p ADD n int; UPDATE p SET n = id * id",
			"ALTER TABLE p RENAME id TO was; ALTER TABLE p RENAME n TO id"},
		{"a leaf with its own key is attached", partitioned,
			"CREATE TABLE c2 (id int PRIMARY KEY, pid int REFERENCES q); ALTER TABLE c ATTACH PARTITION c2 FOR VALUES FROM (2) TO (3)"},
		{"a leaf gains a key", partitioned + "CREATE TABLE c2 PARTITION OF c FOR VALUES FROM (2) TO (3)",
			"ALTER TABLE c2 ADD FOREIGN KEY (pid) REFERENCES q"},
	} {
		// An INSERT stalls at its first row, behind an uncommitted one with the same id.
		stalled := func(start Step) Step {
			return Steps(Aside("BEGIN; INSERT INTO c VALUES (1, NULL)"), start, AwaitBlocked(), Aside(c.ddl+"; DELETE FROM c; COMMIT"), Await(Ready))
		}
		for kind, script := range map[string]Step{
			"INSERT":   stalled(starts["INSERT"]),
			"pipeline": stalled(starts["pipeline"]),
			"COPY": Steps(Send(Q("COPY c FROM STDIN")), Await(CopyIn), Aside(c.ddl),
				Send(CopyData("1\t1\n2\t9\n")[0], &pgproto3.CopyDone{}), Await(Ready)),
		} {
			t.Run(c.name+", "+kind, func(t *testing.T) {
				t.Parallel()
				run := RunProxied(t, Case{Setup: c.setup, Script: script})
				errors := run.Replies.Errors()
				if len(errors) != 1 || !slices.Contains([]string{orphan, "40001", "23514"}, errors[0]) {
					t.Errorf("want the load refused, got:\n%s", run.Replies)
				}
				if slices.ContainsFunc(run.Stored, func(row string) bool { return strings.HasPrefix(row, "c") }) {
					t.Errorf("the load left rows: %q", run.Stored)
				}
			})
		}
	}
}

func TestASchemaLendsItsNameDuringTheLookup(t *testing.T) {
	lendSchemaName(t, Query("BEGIN"), orphan)
	t.Run("above READ COMMITTED", func(t *testing.T) { lendSchemaName(t, Steps(settled, Query(repeatable)), conflict) })
}

func lendSchemaName(t *testing.T, before Step, want string) {
	const swap = "ALTER SCHEMA live RENAME TO x; ALTER SCHEMA spare RENAME TO live; ALTER SCHEMA x RENAME TO spare; COMMIT"
	const setup = uniqueFamily + `CREATE SCHEMA live; CREATE SCHEMA spare; ALTER TABLE p SET SCHEMA live;
		CREATE TABLE spare.p (id int PRIMARY KEY); INSERT INTO spare.p VALUES (9)`
	run := RunProxied(t, Case{Setup: setup, Script: func(r *Run) {
		before(r)
		third := Dial(t, r.DB.URL())
		third.MustQuery("BEGIN; SELECT FROM spare.p FOR UPDATE")
		Steps(Aside("BEGIN; INSERT INTO c VALUES (1, 1)"), Send(Q("INSERT INTO c VALUES (1, 9)")), AwaitBlocked(), Aside("DELETE FROM c;"+swap))(r)
		Eventually(t, "the lookup to wait", func() bool {
			return r.Aside().MustQuery(fmt.Sprintf("SELECT count(*) FROM pg_locks WHERE %d = ANY(pg_blocking_pids(pid))", third.PID)).Rows()[0] != "0"
		})
		third.MustQuery(swap)
		r.Await(Ready)
		r.Query("COMMIT")
	}})
	if got := run.Replies.Errors(); len(got) != 1 || got[0] != want {
		t.Errorf("got:\n%s", run.Replies)
	}
}
