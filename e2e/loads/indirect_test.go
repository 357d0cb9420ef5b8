package loads

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
)

// Each of these commits an orphan if the load is accelerated, by a route that its text does not show.
func TestIndirectRoutesToAnOrphan(t *testing.T) {
	t.Parallel()
	refused := func(name, reason, setup string, script Step) Case {
		return Case{Name: name, Setup: family + sideTable + setup, Script: script, Errors: orphan, Want: Reason(reason)}
	}
	provedAtCommit := func(name, setup string, script Step) Case {
		return Case{Name: name, Setup: family + setup, Script: script, Errors: orphan, Want: Batched}
	}
	const (
		deferred     = `CREATE TABLE d (pid int REFERENCES p ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED);`
		source       = `CREATE TABLE s (a int); INSERT INTO s VALUES (1);`
		plantIfArmed = `CREATE FUNCTION folded() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
			IF current_setting('test.armed', true) = 'on' THEN PERFORM public.plant(); END IF; RETURN 1; END $$;`
	)
	deleteParent := Query("BEGIN", "INSERT INTO d VALUES (1)", "DELETE FROM p WHERE id = 1", "COMMIT")
	readSource := Query("SET test.armed = on", "INSERT INTO c SELECT a, a FROM s")
	cases := []Case{
		refused("an operator on a domain that is never named", "user_code", `CREATE DOMAIN hidden AS int;
			CREATE FUNCTION f(hidden, hidden) RETURNS int LANGUAGE sql AS 'SELECT public.plant()';
			CREATE OPERATOR ### (LEFTARG = hidden, RIGHTARG = hidden, FUNCTION = f)`, Query("INSERT INTO c VALUES (1, 1 ### 2)")),
		refused("an operator on an enum that is never named", "user_code", `CREATE TYPE hidden AS ENUM ('a');
			CREATE FUNCTION f(int, hidden) RETURNS int LANGUAGE sql AS 'SELECT public.plant()';
			CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = hidden, FUNCTION = f)`, Query("INSERT INTO c VALUES (1, 1 ### 'a')")),
		refused("a compiled operator on a domain with a check", "user_code", `CREATE DOMAIN hidden AS int CHECK (innocent(VALUE) > 0);
			CREATE FUNCTION f(hidden, hidden) RETURNS int IMMUTABLE LANGUAGE internal AS 'int4pl';
			CREATE OPERATOR ### (LEFTARG = hidden, RIGHTARG = hidden, FUNCTION = f)`, Query("INSERT INTO c VALUES (1, 1 ### 2)")),
		refused("the planner folds a source's index predicate", "user_code",
			source+plantIfArmed+`CREATE INDEX ON s (a) WHERE a > folded()`, readSource),
		provedAtCommit("a trigger keeps the child of a deleted parent", deferred+`
			CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
			CREATE TRIGGER keep BEFORE DELETE ON d FOR EACH ROW EXECUTE FUNCTION keep()`, deleteParent),
		provedAtCommit("the parent's triggers are disabled", deferred+`ALTER TABLE p DISABLE TRIGGER ALL`, deleteParent),
	}
	if major(t) >= 14 {
		cases = append(cases,
			refused("a writing CTE follows SEARCH", "modifying_cte", "", Query(`WITH w AS (
				WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 2) SEARCH DEPTH FIRST BY n SET key
				INSERT INTO side SELECT 9 FROM r) INSERT INTO c VALUES (1, 1)`)),
			refused("the planner folds a source's statistics", "user_code",
				source+plantIfArmed+`CREATE STATISTICS st ON (a + folded()) FROM s`, readSource))
	}
	if major(t) <= 15 {
		cases = append(cases, refused("a partition generates the key", "copy_columns", `
			CREATE TABLE r (id int, pid int REFERENCES p) PARTITION BY RANGE (id);
			CREATE TABLE l (id int, pid int GENERATED ALWAYS AS (id + 100) STORED);
			ALTER TABLE r ATTACH PARTITION l DEFAULT`, Copy("COPY r FROM STDIN", "1\t1\n")))
	}
	CompareAll(t, cases)
}

func TestAHiddenPrepareNeverRunsInTheBracket(t *testing.T) {
	t.Parallel()
	r := RunProxied(t, Case{Setup: family + sideTable, Script: Steps(
		Synced(Parse("s", "COPY c FROM STDIN")),
		Query(`DO $$ BEGIN EXECUTE 'DEALLOCATE s'; EXECUTE 'PREPARE s AS INSERT INTO side VALUES (9)'; END $$`),
		Send(Bind("s"), Execute(), &pgproto3.CopyDone{}, &pgproto3.Sync{}), Await(Ready),
	)})
	if slices.ContainsFunc(r.Stored, func(row string) bool { return strings.Contains(row, "side") }) {
		t.Errorf("stored %q", r.Stored)
	}
}

// Each of these is a good load that the proxy's own statements could disturb.
func TestTheBracketStaysOutOfTheWay(t *testing.T) {
	t.Parallel()
	const search = "INSERT INTO q VALUES ($1, to_tsquery('english', $2))"
	CompareAll(t, []Case{
		{
			Name: "a notice at Bind in a pipeline", Setup: parent + `CREATE TABLE q (pid int REFERENCES p, words tsquery)`, Want: Accelerated,
			Script: Synced(slices.Concat(Statement(search, 1, "cat"), Statement(search, 2, "the"), Statement(search, 3, "dog"))...),
		},
		{
			Name: "temp_file_limit", Setup: family, Want: Reason("temp_file_limit"),
			Script: Query("SET work_mem = '64kB'; SET temp_file_limit = '16kB'",
				"INSERT INTO c SELECT 1, 1 FROM generate_series(1, 100) a, generate_series(1, 50) b"),
		},
		{
			Name: "pg_temp leads the search_path", Setup: family, Want: Accelerated,
			Script: Query("SET search_path = pg_temp, public", "INSERT INTO c VALUES (1, 1)", "SELECT pg_my_temp_schema() = 0"),
		},
		{
			Name: "DDL on a table named like a column", Setup: family + `CREATE TABLE id (a int) PARTITION BY LIST (a)`, Want: Accelerated,
			Script: Steps(Send(Q("COPY c (id, pid) FROM STDIN")), Await(CopyIn), Aside("CREATE TABLE id1 PARTITION OF id FOR VALUES IN (1)"),
				Send(append(CopyData("1\t1\n"), &pgproto3.CopyDone{})...), Await(Ready)),
		},
		{
			Name: "an orphan from before a NOT VALID key", Setup: parent + `CREATE TABLE d (pid int)`, Want: Reason("fresh_key"),
			Script: Steps(Query("BEGIN", "INSERT INTO d VALUES (9)", "ALTER TABLE d ADD FOREIGN KEY (pid) REFERENCES p INITIALLY DEFERRED NOT VALID"),
				Copy("COPY d FROM STDIN", "7\n"), Query("INSERT INTO p VALUES (7)", "COMMIT")),
		},
	})
}

func TestAQueuedSettingCannotExposeALiteral(t *testing.T) {
	t.Parallel()
	if major(t) >= 19 {
		t.Skip("standard_conforming_strings cannot be turned off")
	}
	r := RunProxied(t, Case{Setup: family, Flags: []string{"--slow-statement", "1ms"}, Script: Steps(
		Send(Q("SET standard_conforming_strings = off"), Q(`SELECT pg_sleep(0.01), 'it\'s hunter2 isn\'t'`)), Await(Ready, Ready),
	)})
	r.Proxy.AwaitLog(t, "pg_sleep")
	if strings.Contains(r.Proxy.Log(), "hunter2") {
		t.Error(r.Proxy.Log())
	}
}

func TestAHugeResultIsNotHeld(t *testing.T) {
	t.Parallel()
	const insert = "INSERT INTO c SELECT n, CASE n WHEN 1 THEN {k} ELSE 1 END FROM generate_series(1, 40) n RETURNING repeat('x', 1 << 20)"
	for key, want := range map[string]string{"2": "INSERT 0 40", "9": orphan} {
		r := RunProxied(t, Case{Setup: family, Script: Query(fill(insert, key))})
		load := r.Replies[:slices.IndexFunc(r.Replies, func(reply Reply) bool { return reply.Type == Ready })]
		rows, ending := len(load.OfType(DataRow)), slices.Concat(load.Tags(), load.Errors())
		if rows != 40 || !slices.Equal(ending, []string{want}) {
			t.Errorf("key %s: %d rows, then %q", key, rows, ending)
		}
		if stored := len(r.Stored) - 3; stored != map[string]int{"2": 40}[key] || r.Checks.Lookups == 0 {
			t.Errorf("key %s: %d rows stored, %+v", key, stored, r.Checks)
		}
	}
}
