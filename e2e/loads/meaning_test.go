package loads

import (
	"slices"
	"strings"
	"testing"

	. "pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

// The proxy runs a twin of the client's statement, which must mean what the original means.
func TestATwinMeansTheSame(t *testing.T) {
	t.Parallel()
	const path = family + `CREATE SCHEMA app; CREATE TABLE staging AS SELECT 1 AS id, 1 AS pid; CREATE TYPE mood AS ENUM ('a', 'b');`
	hidden := func(name, sql, ddl string) Case {
		return Case{Name: name, Setup: path, Want: Declined("ambiguous_name"), Script: Steps(
			Query("SET search_path = app, public"), Synced(Parse("s", sql)), Aside(ddl), Synced(Bind("s"), Execute()))}
	}
	const namesake = "CREATE TABLE app.c (id int, pid int REFERENCES public.p);"
	const view = `ALTER TABLE c RENAME TO base; CREATE VIEW c AS SELECT base.* FROM base JOIN p ON p.id = base.pid;
		CREATE FUNCTION instead() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE base SET pid = NEW.pid WHERE id = OLD.id; RETURN NEW; END';
		CREATE TRIGGER t INSTEAD OF UPDATE ON c FOR EACH ROW EXECUTE FUNCTION instead()`
	const update = "UPDATE c SET pid = 3"
	becomesView := func(name string, run Step) Case {
		return Case{Name: "the target becomes a view, " + name, Setup: filled, Script: Steps(
			Expect("as a table", Accelerated, run), Aside("UPDATE c SET pid = 1;"+view), Expect("as a view", Declined("not_heap_table"), run))}
	}
	CompareAll(t, []Case{
		hidden("the target is hidden after Parse", twoGoodRows, namesake),
		hidden("a source is hidden after Parse", "INSERT INTO c TABLE staging", "CREATE TABLE app.staging AS SELECT 2 AS id, 2 AS pid"),
		hidden("a type is hidden after Parse", "INSERT INTO c VALUES (('a'::mood < 'b')::int, 1)", "CREATE TYPE app.mood AS ENUM ('b', 'a')"),
		accelerated("a hidden namesake, and a fresh Parse", path+namesake, func(key string) Step {
			return Steps(Query("SET search_path = app, public"), Extended("INSERT INTO c VALUES (1, 1), (2, "+key+")"))
		}),
		accelerated("a namesake off the search_path", path+namesake, func(key string) Step {
			return Steps(prepareRow(oneRow), Synced(bound(1, key)...))
		}),
		accelerated("FROM holds a namesake of the target", filled+"CREATE SCHEMA s; CREATE TABLE s.c AS SELECT 1 AS id, 0 AS pid",
			simple("UPDATE public.c SET pid = s.c.pid + {k} FROM s.c WHERE public.c.id = s.c.id")),
		becomesView("outside BEGIN", Query(update)),
		becomesView("inside BEGIN", Query("BEGIN", update, "COMMIT")),
		becomesView("by the extended protocol", Extended(update)),
		becomesView("late in a pipeline", Synced(append(Statement("INSERT INTO p SELECT max(id) + 10 FROM p"), Statement(update)...)...)),
		{Name: "a failed Query leaves no statement", Setup: uniqueFamily, Errors: "23505 26000", Script: Steps(
			Query("INSERT INTO c VALUES (1, 1)", twoGoodRows), Aside("DELETE FROM c"), Synced(Bind(""), Execute()))},
	})
}

// Whatever is closed to the role, the proxy's own statements must not fail its load.
func TestTheGuardNeverFailsALoad(t *testing.T) {
	t.Parallel()
	Role(t, "plain")
	const granted = family + allGrants + maySwitch
	ways := map[string]Step{
		"outside BEGIN":            insertKey("3"),
		"inside BEGIN":             inTransaction(copyKey)("3"),
		"by the extended protocol": Extended(twoGoodRows),
		"after a pipelined BEGIN":  Synced(slices.Concat(Statement("BEGIN"), Statement(twoGoodRows), Statement("COMMIT"))...),
		"late in a pipeline":       Synced(append(Statement("UPDATE p SET note = 'kept'"), Statement(twoGoodRows)...)...),
	}
	var cases []Case
	for way, load := range ways {
		after := func(change Step) Step {
			return Steps(Expect("before", Accelerated, load), change, Expect("after", Declined("catalog_privilege"), load))
		}
		cases = append(cases,
			as("plain", Case{Name: "a function is revoked, " + way, Setup: granted,
				Script: Steps(after(Aside("REVOKE EXECUTE ON FUNCTION current_setting(text) FROM PUBLIC")),
					Aside("GRANT EXECUTE ON FUNCTION current_setting(text) TO PUBLIC"))}),
			Case{Name: "set_config changes the role, " + way, Setup: as("plain", Case{Setup: granted}).Setup + "REVOKE SELECT ON pg_class FROM PUBLIC",
				Script: Steps(after(Query("SELECT set_config('role', 'plain', false)")), Query("RESET ROLE"))})
	}
	CompareAll(t, cases)
}

func TestOddlySpelledKeysNeedNoScan(t *testing.T) {
	t.Parallel()
	const tables = `CREATE TABLE p (w varchar(3) PRIMARY KEY, n int UNIQUE); INSERT INTO p VALUES ('鍵  ', 10), ('a  ', 8), ('abc', -26), ('   ', 1000);
		CREATE TABLE c (w varchar(3) REFERENCES p, n int REFERENCES p (n))`
	unscanned := func(name, data string) Case {
		return Case{Name: name, Setup: tables, Want: Accelerated, Script: Steps(Query("BEGIN"), Copy("COPY c FROM STDIN", data),
			Query("SELECT seq_scan FROM pg_stat_xact_user_tables WHERE relname = 'c'", "COMMIT"))}
	}
	cases := []Case{unscanned("padding", "鍵  \t10\n鍵      \t10\na     \t8\nabc \t8\n       \t8\n")}
	if testdb.Server(t).Major >= 16 {
		cases = append(cases, unscanned("integers", "abc\t0_10\nabc\t0o10\nabc\t-0X1a\nabc\t\\t1_000 \nabc\t0b_1010\n"))
	}
	CompareAll(t, cases)
}

func TestReadingACopyBack(t *testing.T) {
	t.Parallel()
	const words = `CREATE TABLE p (w varchar(2) PRIMARY KEY); INSERT INTO p VALUES ('鍵'), ('a'); CREATE TABLE c (w varchar(2) REFERENCES p);`
	trimmed := Copy("COPY c FROM STDIN", "a\na"+strings.Repeat(" ", 1<<17)+"\n") // longer than the proxy keeps of a field
	CompareAll(t, []Case{
		{Name: "an earlier row that the client cannot spell", Setup: words + "INSERT INTO p VALUES ('a ')", Params: "client_encoding=LATIN1", Want: Batched,
			Script: Steps(Query("BEGIN", "INSERT INTO c SELECT w FROM p"), trimmed, Query("COMMIT"))},
		{Name: "an earlier orphan of the client's own making", Setup: words + "INSERT INTO p VALUES ('a ')", Want: Accelerated, Script: Steps(
			Query("BEGIN", "SET LOCAL session_replication_role = replica", "INSERT INTO c VALUES ('x')", "RESET session_replication_role"),
			trimmed, Query("COMMIT"))},
		{Name: "a later transaction's row", Setup: words + "INSERT INTO p VALUES ('a ')", Want: Accelerated, Script: Steps(
			Query("BEGIN", "SELECT txid_current() > 0"), Aside("SET LOCAL session_replication_role = replica; INSERT INTO c VALUES ('x')"),
			trimmed, Query("COMMIT"))},
		{Name: "the stored key has no parent", Setup: words, Errors: orphan, Want: Batched,
			Script: Steps(Query("BEGIN", "SAVEPOINT s"), trimmed, Query("COMMIT"))},
	})
}

func TestNewIn19(t *testing.T) {
	t.Parallel()
	const doSelect = "INSERT INTO c VALUES (1, 9), (2, 2) ON CONFLICT (id) DO SELECT "
	const held = uniqueFamily + "INSERT INTO c VALUES (1, 1);"
	CompareAll(t, since(t, 19,
		declined("copy_option", "several header lines", family, copied("COPY c FROM STDIN (HEADER 2)", "a\tb\n5\t8\n1\t{k}\n")),
		Case{Name: "DO SELECT needs RETURNING", Setup: held, Errors: "42601", Script: Query(doSelect)},
		Case{Name: "DO SELECT locks no parent of a row that it finds", Setup: held, Want: Declined("statement_shape"),
			Script: Steps(Aside("BEGIN; SELECT FROM p WHERE id = 1 FOR UPDATE"), Query(doSelect+"RETURNING *"))},
	))
}
