package loads

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
)

const caseless = `CREATE COLLATION caseless (PROVIDER = icu, LOCALE = '@colStrength=secondary', DETERMINISTIC = false);`

func TestKeysOfDifferentCollations(t *testing.T) {
	t.Parallel()
	tables := func(parent, child string) string {
		return "CREATE TABLE p (k " + parent + ` PRIMARY KEY); INSERT INTO p VALUES ('a'), ('b');
			CREATE TABLE c (id int PRIMARY KEY, k ` + child + " REFERENCES p); INSERT INTO c VALUES (1, 'a'), (2, 'b');"
	}
	script := Steps(Query("UPDATE c SET k = upper(k) WHERE id > 0", "INSERT INTO c VALUES (3, 'a'), (4, 'b')"), Copy("COPY c FROM STDIN", "5\tA\n"))
	cases := []Case{{Name: "both deterministic", Setup: tables(`text COLLATE "POSIX"`, `text COLLATE "C"`), Script: script, Errors: times(2, orphan), Want: Batched}}
	if probe := RunDirect(t, Case{Script: Query(caseless)}); len(probe.Replies.Errors()) == 0 { // it has ICU
		left := func(name, setup, errors string) Case {
			return Case{Name: name, Setup: caseless + setup, Script: script, Errors: errors, Want: Declined("key_type")}
		}
		cases = slices.Concat(cases, []Case{
			left("a caseless domain", "CREATE DOMAIN loose AS text COLLATE caseless;"+tables("text", `loose COLLATE "default"`), AnyErrors),
			{Name: "an old orphan changes case", Errors: AnyErrors, Setup: caseless + tables("text COLLATE caseless", "text COLLATE caseless") +
				"SET session_replication_role = replica; DELETE FROM p WHERE k = 'b'", Script: Query("UPDATE c SET k = upper(k) WHERE id > 0")},
		}, before(t, 18,
			left("a caseless child", tables("text", "text COLLATE caseless"), times(2, orphan)),
			leftAlone("key_type", "a DELETE", caseless+tables("text COLLATE caseless", "text")+"DELETE FROM c", Query("DELETE FROM p")),
			left("a caseless parent", tables("text COLLATE caseless", "text"), ""),
		))
	}
	CompareAll(t, cases)
}

// duringCopy runs DDL on another connection between two rows of a COPY.
func duringCopy(first, ddl, second string) Step {
	return Steps(Send(Q("COPY c FROM STDIN")), Await(CopyIn), Send(CopyData(first)...), Aside(ddl), Send(CopyData(second)[0], &pgproto3.CopyDone{}), Await(Ready))
}

func TestEnumLabelsThatChange(t *testing.T) {
	t.Parallel()
	const setup = `CREATE TYPE mood AS ENUM ('kept', 'lost');
		CREATE TABLE p (k mood PRIMARY KEY); INSERT INTO p VALUES ('kept'); CREATE TABLE c (k mood REFERENCES p,
		n int DEFAULT (pg_advisory_xact_lock_shared(1) IS NULL)::int);`
	swap := func(a, b string) string {
		const rename = "ALTER TYPE mood RENAME VALUE "
		return rename + a + " TO 'x';" + rename + b + " TO " + a + ";" + rename + "'x' TO " + b
	}
	batch := func(label string) Step { return Query("INSERT INTO c (k) VALUES ('" + label + "'), ('" + label + "')") }
	// The server has read the label, and waits in the default, while the DDL runs.
	during := func(label string, ddl ...string) Step {
		steps := []Step{Aside("SELECT pg_advisory_lock(1)"), Send(Q("COPY c (k) FROM STDIN")), Await(CopyIn),
			Send(CopyData(label + "\n")[0], &pgproto3.CopyDone{}), AwaitBlocked()}
		for _, sql := range ddl {
			steps = append(steps, Aside(sql))
		}
		return Steps(append(steps, Aside("SELECT pg_advisory_unlock(1)"), Await(Ready))...)
	}
	const add = "ALTER TYPE mood ADD VALUE "
	between := func(ddl, label string) Step {
		return Steps(Query("BEGIN"), batch("kept"), batch("kept"), Aside(ddl), batch(label), Query("COMMIT"))
	}
	const rename = "ALTER TYPE mood RENAME VALUE 'kept' TO 'other'"
	cases := []Case{
		{Name: "one is added during a load, and used", Script: Steps(Send(Q("COPY c FROM STDIN")), Await(CopyIn), Send(CopyData("kept\t1\n")...),
			Aside(add+"'new'"), Aside("INSERT INTO p VALUES ('new')"), Send(CopyData("new\t1\n")[0], &pgproto3.CopyDone{}), Await(Ready))},
		{Name: "one is added between batches, and used",
			Script: Steps(Query("BEGIN"), batch("kept"), Aside(add+"'new'"), Aside("INSERT INTO p VALUES ('new')"), batch("new"), Query("COMMIT"))},
		{Name: "swapped between batches", Errors: orphan, Script: between(swap("'kept'", "'lost'"), "kept")},
		{Name: "renamed between batches", Script: between(rename, "other")},
		{Name: "swapped during a load", Errors: orphan, Script: during("lost", swap("'kept'", "'lost'"))},
		{Name: "renamed during a load", Script: during("kept", rename)},
		{Name: "swapped before a deferred check", Errors: orphan, Script: Steps(Aside("ALTER TABLE c ALTER CONSTRAINT c_k_fkey INITIALLY DEFERRED"),
			Query("BEGIN"), batch("lost"), Aside(swap("'kept'", "'lost'")), Query("COMMIT"))},
	}
	for i := range cases {
		cases[i].Setup, cases[i].Want = setup, Declined("key_type")
	}
	CompareAll(t, append(cases, leftAlone("key_type", "a DELETE", setup, Query("DELETE FROM p"))))
}

func TestUnchangedKeysOfRowsWrittenLately(t *testing.T) {
	t.Parallel()
	const columns = "CREATE TABLE c (id int PRIMARY KEY, pid int REFERENCES p, n int)"
	const orphaned = "INSERT INTO c VALUES (1, 1); SET session_replication_role = replica; INSERT INTO c VALUES (2, 9);"
	const plain, update = parent + columns + ";" + orphaned, "UPDATE c SET pid = greatest(pid, 2)"
	const partitioned = parent + columns + " PARTITION BY HASH (id); CREATE TABLE c0 PARTITION OF c FOR VALUES WITH (MODULUS 1, REMAINDER 0);" + orphaned
	// Postgres overlooks the old orphan, unless this transaction has written its row before.
	twice := func(name, setup, before, between, sql string) Case {
		return Case{Name: name, Setup: setup, Errors: orphan, Want: Batched, Script: Query("BEGIN", before, update, between, sql, "COMMIT")}
	}
	meanwhile := func(name, setup, sql string) Case {
		return Case{Name: name, Setup: setup, Want: Accelerated, Script: Steps(Query("BEGIN", "INSERT INTO p VALUES (5)"),
			Aside("BEGIN; UPDATE c SET n = 1"), Send(Q(sql)), AwaitBlocked(), Aside("COMMIT"), Await(Ready), Query("COMMIT"))}
	}
	const upsert, deferred = "INSERT INTO c VALUES (2, 9), (3, 1) ON CONFLICT (id) DO UPDATE SET n = 2", "REFERENCES p INITIALLY DEFERRED"
	CompareAll(t, append([]Case{
		twice("a savepoint between", plain, "", "SAVEPOINT a", update),
		twice("a savepoint released between", plain, "SAVEPOINT a", "RELEASE a", update),
		twice("an upsert that sets no key", plain, "", "SAVEPOINT a", upsert),
		twice("partitioned", partitioned, "", "", update),
		meanwhile("another's update, then an upsert that sets no key", plain, upsert),
	}, since(t, 18,
		twice("partitioned, an upsert", partitioned, "SAVEPOINT a", "RELEASE a", upsert),
		meanwhile("another's update of a deferred key's row", strings.Replace(plain, "REFERENCES p", deferred, 1), update),
	)...))
}
